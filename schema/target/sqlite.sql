-- Versions, tombstones, owners and parked records. An id is a hash of the subscriber and the book,
-- then the key.
CREATE TABLE IF NOT EXISTS tidings_note (
    id    BLOB PRIMARY KEY,
    value BLOB NOT NULL
) WITHOUT ROWID;

-- Where each subscriber stands. The step of the row without a name is the bookkeeping's format.
CREATE TABLE IF NOT EXISTS tidings_checkpoint (
    subscriber TEXT PRIMARY KEY,
    step       INTEGER NOT NULL,
    state      BLOB
) WITHOUT ROWID;

INSERT OR IGNORE INTO tidings_checkpoint (subscriber, step) VALUES ('', 1);
