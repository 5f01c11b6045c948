-- The polygons of --area, for a flight or a drive. An orthomosaic is only searched inside its area.
CREATE TABLE areas (
    survey INTEGER PRIMARY KEY REFERENCES surveys,
    outline BLOB NOT NULL             -- WKB, in longitude and latitude
);

-- Confirmed landmarks that an area keeps out of mapped_trees. They still show that their frames were not lost.
CREATE TABLE trees_outside (
    landmark INTEGER PRIMARY KEY,
    latitude REAL NOT NULL,
    longitude REAL NOT NULL
);
