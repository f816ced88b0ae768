CREATE SCHEMA IF NOT EXISTS tidings;

CREATE TABLE IF NOT EXISTS tidings.change (
    id      bigint NOT NULL,
    xid     xid8 NOT NULL DEFAULT pg_current_xact_id(),
    made_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    type    int NOT NULL,
    entity  text NOT NULL,
    watched text, -- the table, if it is not the entity's own; cid then holds the values that the watch needs
    cid     text, -- the key, as a JSON array if it has several parts; NULL stands for every record
    content json
);

-- An id is the Unix time in microseconds, times 1000. A statement that notes several changes adds each one's number.
-- A sequence would replace the writer's lastval().
ALTER TABLE tidings.change ALTER id SET DEFAULT (date_part('epoch', clock_timestamp()) * 1000000)::bigint * 1000;

DROP SEQUENCE IF EXISTS tidings.change_number;

CREATE INDEX IF NOT EXISTS change_position ON tidings.change (xid, id);

CREATE TABLE IF NOT EXISTS tidings.change_archive (LIKE tidings.change);

CREATE INDEX IF NOT EXISTS change_archive_age ON tidings.change_archive (made_at);

CREATE INDEX IF NOT EXISTS change_archive_record ON tidings.change_archive (left(cid, 100) COLLATE "C");

-- A publication FOR ALL TABLES forbids deleting from a table that has no replica identity.
ALTER TABLE tidings.change REPLICA IDENTITY FULL;

ALTER TABLE tidings.change_archive REPLICA IDENTITY FULL;

CREATE TABLE IF NOT EXISTS tidings.hub (
    only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    name     text NOT NULL,
    lineage  text NOT NULL, -- of the transaction ids in the work table
    batch    bigint,        -- the latest that is notified
    notified json           -- the position after it
);

-- A token for each position that the hub may still hold. A missing token shows that this database or the store was restored.
CREATE TABLE IF NOT EXISTS tidings.mark (
    id    bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    token uuid NOT NULL DEFAULT gen_random_uuid()
);

-- Transaction ids compare only within a lineage, which a dump and restore ends.
CREATE OR REPLACE FUNCTION tidings.lineage() RETURNS text LANGUAGE sql STABLE AS $$
    SELECT system_identifier || '/' || 'tidings.change'::regclass::oid FROM pg_catalog.pg_control_system()
$$;

-- Walks the index over ranges of transactions, whatever the statistics say, until a limit is reached.
-- It never stops between equal ids, which a clock that is set back can make.
CREATE OR REPLACE FUNCTION tidings.changes(firsts xid8[], ends xid8[], after_id bigint, max_rows int, max_bytes bigint)
RETURNS SETOF tidings.change LANGUAGE plpgsql STABLE
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off SET jit = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    c tidings.change;
    previous tidings.change;
BEGIN
    FOR i IN 1 .. cardinality(firsts) LOOP
        FOR c IN SELECT * FROM tidings.change WHERE (xid, id) > (firsts[i], after_id) AND xid < ends[i] ORDER BY xid, id LOOP
            IF (max_rows <= 0 OR max_bytes <= 0) AND (c.xid, c.id) <> (previous.xid, previous.id) THEN
                RETURN;
            END IF;
            RETURN NEXT c;
            previous := c;
            max_rows := max_rows - 1;
            max_bytes := max_bytes - coalesce(octet_length(c.cid), 0) - coalesce(octet_length(c.content::text), 0);
        END LOOP;
        after_id := 0;
    END LOOP;
END
$$;

-- Tells whether a text is a valid value of the sample's type.
CREATE OR REPLACE FUNCTION tidings.accepts(value text, sample anyelement) RETURNS boolean LANGUAGE plpgsql STABLE AS $$
BEGIN
    sample := value;
    RETURN true;
EXCEPTION WHEN data_exception THEN
    RETURN false;
END
$$;

-- Hashes the file numbers of a table's partitions, up to a given one. Truncating or dropping a partition changes the hash.
CREATE OR REPLACE FUNCTION tidings.partitions(root oid, up_to oid, OUT newest oid, OUT digest text) LANGUAGE plpgsql STABLE AS $$
BEGIN
    WITH RECURSIVE tree(member) AS (
        SELECT root UNION ALL SELECT inhrelid FROM tree JOIN pg_catalog.pg_inherits ON inhparent = member)
    SELECT coalesce(max(member), 0),
           coalesce(sum(hashtextextended(member || '/' || (SELECT relfilenode FROM pg_catalog.pg_class WHERE oid = member), 0)), 0)
    INTO newest, digest FROM tree WHERE member <> root AND (up_to IS NULL OR member <= up_to);
END
$$;
