-- What people said of trees. Rows are only added, so two logs' corrections merge as a set.

CREATE TABLE corrections (
    correction TEXT PRIMARY KEY,      -- random
    tree_id TEXT NOT NULL,            -- as it was then: the name of a sighting, which aliases follow
    made TEXT NOT NULL,               -- ISO 8601, UTC
    seen TEXT,                        -- the tree's last_seen then: a later survey's health outranks a regrade
    verdict TEXT,                     -- confirmed or rejected; NULL leaves the tree unreviewed
    health TEXT,
    species TEXT
);

-- What a council's register says of trees, from comparing with it.
CREATE TABLE assets (
    tree_id TEXT NOT NULL,
    register TEXT NOT NULL,
    made TEXT NOT NULL,
    asset_id TEXT,
    species TEXT,
    address TEXT,
    PRIMARY KEY (tree_id, register)
);
