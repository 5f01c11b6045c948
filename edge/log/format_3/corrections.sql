CREATE INDEX corrections_by_tree ON corrections (tree_id);
CREATE INDEX mapped_trees_by_id ON mapped_trees (tree_id);

-- In both of these tables, as in `corrections`, rows are only added and a tree's latest counts.

-- Where people said that trees stand. A tree whose id is `added-` and a number was missed by the surveys.
CREATE TABLE placements (
    correction TEXT PRIMARY KEY,      -- random
    tree_id TEXT NOT NULL,
    made TEXT NOT NULL,               -- ISO 8601, UTC
    latitude REAL,                    -- NULL gives back the map's position, or takes an added tree away
    longitude REAL,
    crown_m REAL,
    error_m REAL,                     -- this and the rest are an added tree's: that of the map around it
    seen TEXT,                        -- when that map was surveyed
    neighbours TEXT                   -- JSON: the ids of trees that were there already, and so are not this one
);
CREATE INDEX placements_by_tree ON placements (tree_id);

-- In a merged log, placements move with the trees around them. This is where each lies on a survey's own map.
CREATE TABLE placement_origins (
    correction TEXT PRIMARY KEY,      -- of placements
    key TEXT NOT NULL,                -- surveys.key
    latitude REAL NOT NULL,
    longitude REAL NOT NULL
) WITHOUT ROWID;

-- Trees that people merged into others.
CREATE TABLE duplicates (
    correction TEXT PRIMARY KEY,
    tree_id TEXT NOT NULL,
    made TEXT NOT NULL,
    same_as TEXT,                     -- NULL makes it a tree of its own again
    seen TEXT                         -- its last_seen then
);
CREATE INDEX duplicates_by_tree ON duplicates (tree_id);

-- Views of a place where somebody put a tree. They belong to the place, so undoing a move brings them back.
CREATE TABLE place_photos (
    latitude REAL NOT NULL,           -- these three are as in `placements`
    longitude REAL NOT NULL,
    crown_m REAL NOT NULL,
    view INTEGER NOT NULL,            -- from 0, the best
    "left" REAL NOT NULL,             -- these four and `jpeg` are as in `wide_photos`
    top REAL NOT NULL,
    "right" REAL NOT NULL,
    bottom REAL NOT NULL,
    jpeg BLOB NOT NULL,
    crown BLOB NOT NULL,              -- as in `photos`
    PRIMARY KEY (latitude, longitude, crown_m, view)
);
