-- What an aerial survey measured in its pictures. Frames are named by their keys, which never change.

CREATE TABLE ties (                   -- for each keyframe, the features that earlier ones show too
    key TEXT PRIMARY KEY,             -- frames.key
    partners TEXT NOT NULL,           -- JSON: the keys of those earlier frames
    xy BLOB NOT NULL,                 -- zlib of little-endian uint16, (1 + partners) by points by x and y, in 65,536ths
                                      -- of the picture: in this frame, then in each partner, or 0 where that has none
    pixel REAL NOT NULL,              -- a pixel of the picture that they were found in, as a share of its width
    gain TEXT NOT NULL,               -- JSON: what evens out its blue, green and red with its partners'
    features INTEGER NOT NULL         -- how many were found in it: water and bare fields have few
);

CREATE TABLE imagery (                -- kept only until the flight is solved
    key TEXT PRIMARY KEY,
    still INTEGER NOT NULL,           -- 0: a video's frame
    features BLOB NOT NULL,           -- 40 bytes each: x and y as in ties, angle, ORB descriptor, blue, green and red
    thumbnail BLOB NOT NULL           -- a JPEG of the whole frame, at about 25 cm a pixel
);

CREATE TABLE solved_poses (           -- of those keyframes. The angles include the mount
    frame INTEGER PRIMARY KEY REFERENCES frames,
    camera INTEGER NOT NULL REFERENCES cameras,  -- the stated lens until the flight is solved, then the measured one
    latitude REAL NOT NULL,
    longitude REAL NOT NULL,
    up_m REAL NOT NULL,               -- on the datum of frames.height_m, or else of frames.altitude_m
    yaw_deg REAL NOT NULL,
    pitch_deg REAL NOT NULL,
    roll_deg REAL NOT NULL,
    drop_m REAL NOT NULL,             -- the height above the scene
    error_m REAL NOT NULL,            -- the standard error of the ground that it shows
    tied INTEGER NOT NULL,            -- 0: it matched no other frame, and keeps its logged pose
    ranged INTEGER NOT NULL,          -- 0: no parallax gave drop_m
    features INTEGER                  -- as in ties
);

CREATE TABLE shelved (                -- earlier surveys' landmarks, as they were before an unfinished flight changed them
    landmark INTEGER PRIMARY KEY,
    state BLOB NOT NULL,
    members TEXT                      -- its sightings, with commas between
);
