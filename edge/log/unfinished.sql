-- Where a survey stood at its last commit, so that going on after a cut never solves the whole log again.

CREATE TABLE unfinished (
    survey INTEGER PRIMARY KEY REFERENCES surveys,
    after_frame INTEGER NOT NULL,     -- its mapper has had the frames above this one
    apart INTEGER NOT NULL,           -- 1: they belong with earlier ones, so it must be solved again at its end
    memory TEXT NOT NULL,             -- JSON: the votes on the map's offset, which those frames cannot rebuild
    previews BLOB NOT NULL,           -- the trees still in view, as landmarks.state
    members BLOB NOT NULL             -- little-endian int64 pairs: a preview and one of its sightings
);
