-- What a merged log holds beside a log's own tables. Its mapped_trees, gone_trees, aliases and history are
-- derived from these alone, so the order of merging leaves no trace.

CREATE TABLE sources (                -- the map of one log that `run` or `locate` made
    source INTEGER PRIMARY KEY,       -- from its digest
    digest TEXT NOT NULL UNIQUE,      -- of its trees and surveys
    frames TEXT NOT NULL,             -- JSON: how many each of its surveys had, by key
    solved INTEGER NOT NULL,          -- how many of those surveys were wholly on the map
    started TEXT NOT NULL,            -- of its latest survey, which decides between two maps of the same frames
    saved REAL NOT NULL,              -- the file's time, which decides if that is the same too
    glimpses BLOB NOT NULL            -- unconfirmed trees, as little-endian float64 rows: see office.absence
);

-- Each source's mapped_trees, as they were. Its photo is photos.sighting, less the source times 2^32.
CREATE TABLE observations AS SELECT CAST(NULL AS INTEGER) AS source, * FROM mapped_trees WHERE 0;
CREATE UNIQUE INDEX observations_by_source ON observations (source, landmark);

CREATE TABLE visits (                 -- the health at each visit, of observations that span several
    source INTEGER NOT NULL REFERENCES sources,
    landmark INTEGER NOT NULL,
    seen TEXT NOT NULL,
    health TEXT NOT NULL,
    label TEXT,
    health_confidence REAL,
    views INTEGER NOT NULL,
    PRIMARY KEY (source, landmark, seen)
) WITHOUT ROWID;

CREATE TABLE former_ids (             -- the inputs' own aliases, and ids that a later snapshot dropped
    alias TEXT PRIMARY KEY,
    tree_id TEXT NOT NULL
) WITHOUT ROWID;

CREATE TABLE coverage (
    key TEXT PRIMARY KEY,             -- surveys.key
    track BLOB NOT NULL,              -- WKB, in longitude and latitude
    area BLOB NOT NULL,
    seen TEXT                         -- the time of its first frame
);

-- Trees that a later survey would have found, and did not. `gone` is that survey's time.
CREATE TABLE gone_trees AS SELECT *, CAST(NULL AS TEXT) AS gone FROM mapped_trees WHERE 0;

CREATE TABLE history (                -- a row for each tree and day, before people's corrections
    landmark INTEGER NOT NULL,        -- of mapped_trees or gone_trees
    seen TEXT,
    health TEXT NOT NULL,
    label TEXT,
    health_confidence REAL,
    views INTEGER NOT NULL
);
CREATE INDEX history_by_tree ON history (landmark);

CREATE VIEW health_history AS
SELECT tree_id, date(seen) AS date, history.health, history.label, history.health_confidence, history.views
FROM history JOIN mapped_trees USING (landmark)
UNION ALL
SELECT tree_id, date(seen), history.health, history.label, history.health_confidence, history.views
FROM gone_trees JOIN history USING (landmark);
