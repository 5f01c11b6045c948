-- Up to three views of each tree with its surroundings. `photos` has the crown alone.

CREATE TABLE wide_photos (
    sighting INTEGER PRIMARY KEY REFERENCES sightings,
    time_s REAL,                      -- since 1970
    "left" REAL NOT NULL,             -- the tree's box, as shares of the photo's width and height
    top REAL NOT NULL,
    "right" REAL NOT NULL,
    bottom REAL NOT NULL,
    photo INTEGER,                    -- in a merged log, which has no `members`: its tree's photos.sighting
    jpeg BLOB NOT NULL
);
CREATE INDEX wide_photos_by_photo ON wide_photos (photo) WHERE photo NOT NULL;
