-- The record: what was seen, and from where. Nothing is ever taken from it but spare photos.

CREATE TABLE surveys (
    survey INTEGER PRIMARY KEY,
    key TEXT NOT NULL UNIQUE,         -- from the recording's content
    source TEXT NOT NULL,
    sensor TEXT NOT NULL,             -- aerial, street, bearings or orthomosaic
    first_sighting INTEGER NOT NULL,
    started TEXT NOT NULL,
    device TEXT NOT NULL,
    details TEXT NOT NULL,            -- JSON: settings, terrain file, and the models with their hashes
    complete INTEGER NOT NULL DEFAULT 0,  -- no frame of the recording remains to be added
    solved_by TEXT                    -- map, bearings or merge; NULL while some of its sightings are not on the map
);

CREATE TABLE cameras (
    camera INTEGER PRIMARY KEY,
    lens TEXT NOT NULL UNIQUE         -- JSON with the keys of camera.toml
);

CREATE TABLE labels (
    label INTEGER PRIMARY KEY,        -- from 0: its place in sightings.votes
    name TEXT NOT NULL,
    health TEXT,
    species TEXT
);

CREATE TABLE frames (
    frame INTEGER PRIMARY KEY,
    survey INTEGER NOT NULL REFERENCES surveys,
    key TEXT NOT NULL,
    name TEXT NOT NULL,
    camera INTEGER REFERENCES cameras,
    camera_name TEXT NOT NULL,
    first_sighting INTEGER NOT NULL,
    sightings INTEGER NOT NULL,
    latitude REAL NOT NULL,
    longitude REAL NOT NULL,
    time_s REAL,                      -- since 1970
    utc INTEGER NOT NULL,             -- 0: the recorder's clock, in an unknown zone
    altitude_m REAL,
    height_m REAL,
    yaw_deg REAL,
    pitch_deg REAL,
    roll_deg REAL,
    accuracy_m REAL,
    drop_m REAL,                      -- measured height above the canopy
    spaced INTEGER,                   -- 0: not a keyframe, being too near the last one to adjust poses by
    turn_deg REAL,                    -- measured image motion since the frame before
    motion_right REAL,
    motion_forward REAL,
    ties TEXT                         -- JSON: features as x, y in the frame before, then x, y in this one
);
CREATE INDEX frames_by_key ON frames (key);

CREATE TABLE sightings (
    sighting INTEGER PRIMARY KEY,
    frame INTEGER NOT NULL REFERENCES frames,
    score REAL NOT NULL,
    "left" REAL,
    top REAL,
    "right" REAL,
    bottom REAL,
    bearing_deg REAL,
    range_m REAL,
    votes BLOB NOT NULL               -- little-endian float32, a probability a label; missing ones are 0
);

CREATE TABLE photos (
    sighting INTEGER PRIMARY KEY REFERENCES sightings,
    jpeg BLOB NOT NULL
);

-- The map: derived from the record, and replaced by solving again.

CREATE TABLE landmarks (
    landmark INTEGER PRIMARY KEY,     -- its earliest sighting
    cell INTEGER NOT NULL,
    photo INTEGER,                    -- photos.sighting
    state BLOB NOT NULL               -- little-endian float64, in the order of edge.mapping.landmarks
);
CREATE INDEX landmarks_by_cell ON landmarks (cell);

CREATE TABLE members (
    landmark INTEGER NOT NULL,
    sighting INTEGER NOT NULL,
    PRIMARY KEY (landmark, sighting)
) WITHOUT ROWID;

CREATE TABLE mapped_trees (           -- the confirmed landmarks, before people's corrections
    tree_id TEXT NOT NULL,
    latitude REAL NOT NULL,
    longitude REAL NOT NULL,
    error_m REAL NOT NULL,
    top_altitude_m REAL,
    height_m REAL,
    crown_m REAL,
    health TEXT NOT NULL,
    label TEXT,
    health_confidence REAL,
    species TEXT,
    views INTEGER NOT NULL,
    first_seen TEXT,
    last_seen TEXT,
    photo INTEGER,                    -- photos.sighting
    landmark INTEGER PRIMARY KEY
);

-- Ids that outlive solving again: a landmark's, where it is not its own earliest sighting's.
CREATE TABLE names (
    landmark INTEGER PRIMARY KEY,
    tree_id TEXT NOT NULL
);

CREATE TABLE aliases (
    alias TEXT PRIMARY KEY,           -- an id that a tree once had
    tree_id TEXT NOT NULL
);
CREATE INDEX aliases_by_tree ON aliases (tree_id);
