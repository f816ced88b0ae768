-- Versions, tombstones, owners and parked records. An id is a hash of the subscriber and the book,
-- then the key.
CREATE TABLE IF NOT EXISTS tidings_note (
    id    VARBINARY(2300) PRIMARY KEY,
    value LONGBLOB NOT NULL
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC;

-- Where each subscriber stands. The step of the row without a name is the bookkeeping's format.
CREATE TABLE IF NOT EXISTS tidings_checkpoint (
    subscriber VARBINARY(700) PRIMARY KEY,
    step       BIGINT NOT NULL,
    state      LONGBLOB
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC;

INSERT IGNORE INTO tidings_checkpoint (subscriber, step) VALUES ('', 1);
