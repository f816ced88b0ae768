CREATE SCHEMA IF NOT EXISTS tidings_target;

-- Where each subscriber stands. A transaction holds its row from start to end.
CREATE TABLE IF NOT EXISTS tidings_target.checkpoint (
    subscriber text PRIMARY KEY,
    step       bigint NOT NULL,
    state      bytea
);

-- Versions, tombstones, owners and parked records. An id is a hash of the subscriber and the book,
-- then the key. Pages keep room, so that most updates leave the index alone.
CREATE TABLE IF NOT EXISTS tidings_target.note (
    id    bytea PRIMARY KEY,
    value bytea NOT NULL
) WITH (fillfactor = 50);

CREATE TABLE IF NOT EXISTS tidings_target.format (version int PRIMARY KEY);

INSERT INTO tidings_target.format VALUES (1) ON CONFLICT DO NOTHING;
