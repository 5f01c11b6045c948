-- What `compare` found, for the report. It describes this log's trees, so merging does not copy it.
CREATE TABLE comparisons (
    register TEXT PRIMARY KEY,        -- as in assets, or '' for the changes since an earlier log
    against TEXT NOT NULL,            -- the other file's name
    made TEXT NOT NULL,               -- ISO 8601, UTC
    trees TEXT NOT NULL,              -- a digest of the log's trees then
    result BLOB NOT NULL              -- zlib of JSON: see office.comparisons
);

-- The register's own columns, for the row of assets that has the same tree, register and time.
CREATE TABLE asset_columns (
    tree_id TEXT NOT NULL,
    register TEXT NOT NULL,
    made TEXT NOT NULL,
    cells TEXT NOT NULL,              -- JSON: each heading's text, or null
    PRIMARY KEY (tree_id, register)
);

-- In a merged log: where a survey passed over known trees, and could not be taken at its word.
CREATE TABLE doubts (
    key TEXT NOT NULL,                -- surveys.key
    cause TEXT NOT NULL,              -- one of the notes in office.absence
    trees INTEGER NOT NULL,           -- how many trees that leaves in doubt
    PRIMARY KEY (key, cause)
);

-- In a merged log: the observations that their own frames supported only weakly.
CREATE TABLE weak_trees (
    source INTEGER NOT NULL,
    landmark INTEGER NOT NULL,
    cause TEXT NOT NULL,              -- one of those in office.weak_trees
    PRIMARY KEY (source, landmark)
) WITHOUT ROWID;
