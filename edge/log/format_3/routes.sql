-- Where a live unit went, with or without frames: a point every few metres. Its page finds gaps by it.
CREATE TABLE route_points (
    point INTEGER PRIMARY KEY,
    survey INTEGER NOT NULL REFERENCES surveys,
    latitude REAL NOT NULL,
    longitude REAL NOT NULL,
    time_s REAL                       -- since 1970, UTC
);
