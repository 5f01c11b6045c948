-- Frames whose ground does not count as searched. edge/log/lost_frames.py works them out from the record.

ALTER TABLE frames ADD COLUMN fault TEXT;  -- why its picture could hide a tree, such as 'too dark'

CREATE TABLE losses (                 -- only in a merged log, which has no frames
    key TEXT PRIMARY KEY,             -- surveys.key
    frames INTEGER NOT NULL,          -- its keyframes, lost or not
    lost TEXT NOT NULL                -- JSON: each lost one's name, cause, latitude, longitude, time_s and number
);
