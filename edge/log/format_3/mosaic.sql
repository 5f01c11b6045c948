-- The mosaic and the surface. Each survey has its own, on a plane of its own, so that none has a size limit
-- or a seam anywhere on Earth. They come from the pictures, so solving again leaves them as they are.

CREATE TABLE mosaics (
    key TEXT PRIMARY KEY,             -- surveys.key
    latitude REAL NOT NULL,           -- the origin of its plane, which is azimuthal equidistant on WGS 84
    longitude REAL NOT NULL,
    altitude_of_zero_m REAL,          -- add it to a level for the altitude. NULL if no altitude was recorded
    seen_s REAL NOT NULL,             -- since 1970: its first frame, or if that has no time, its survey's start
    revision INTEGER NOT NULL         -- rises whenever a tile is saved
) WITHOUT ROWID;

CREATE TABLE mosaic_tiles (           -- squares of 64 m, with north at the top
    key TEXT NOT NULL REFERENCES mosaics,
    x INTEGER NOT NULL,               -- its south-western corner is 64 x metres east of the origin
    y INTEGER NOT NULL,               -- and 64 y metres north
    jpeg BLOB NOT NULL,               -- 256 pixels a side
    merit BLOB NOT NULL,              -- PNG of that size: 0 for no data, and up to 255 for a view from above
    surface BLOB,                     -- 16-bit PNG, 128 a side: 0 if unmeasured, else 1 + steps of 5 cm
    lowest_m REAL,                    -- the level from which those steps count
    PRIMARY KEY (key, x, y)
);

CREATE TABLE mosaic_origins (         -- in a merged log: where a mosaic lay before it moved with its trees
    key TEXT PRIMARY KEY REFERENCES mosaics,
    latitude REAL NOT NULL,
    longitude REAL NOT NULL
) WITHOUT ROWID;
