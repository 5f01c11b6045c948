CREATE TABLE pass_landmarks (         -- street trees as each pass alone placed them, which shows passes that lie apart
    landmark INTEGER PRIMARY KEY,
    cell INTEGER NOT NULL,
    state BLOB NOT NULL               -- these three as in landmarks
);
CREATE INDEX pass_landmarks_by_cell ON pass_landmarks (cell);
