-- What capture format 1 installs for a hub edu with an entity seat.

CREATE SCHEMA IF NOT EXISTS tidings;
CREATE SEQUENCE IF NOT EXISTS tidings.change_number MAXVALUE 999999999 CYCLE;
CREATE TABLE IF NOT EXISTS tidings.change (
    -- The Unix time in seconds, then nine digits of a sequence.
    id      bigint NOT NULL DEFAULT floor(date_part('epoch', clock_timestamp()))::bigint * 1000000000 + nextval('tidings.change_number'),
    xid     xid8 NOT NULL DEFAULT pg_current_xact_id(),
    made_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    type    int NOT NULL,
    entity  text NOT NULL,
    watched text, -- the table, if it is not the entity's own; cid then holds the values that the watch needs
    cid     text, -- the key, as a JSON array if it has several parts; NULL stands for every record
    content json
);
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
-- One row for each position from the notified one on. A position without its row is from another history.
CREATE TABLE IF NOT EXISTS tidings.mark (
    id    bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    token uuid NOT NULL DEFAULT gen_random_uuid()
);
-- Transaction ids compare only within a lineage, which a dump and restore ends.
CREATE OR REPLACE FUNCTION tidings.lineage() RETURNS text LANGUAGE sql STABLE AS $$
    SELECT system_identifier || '/' || 'tidings.change'::regclass::oid FROM pg_catalog.pg_control_system()
$$;
-- Walks the index over ranges of transactions, whatever the statistics say, until a limit is reached.
CREATE OR REPLACE FUNCTION tidings.changes(firsts xid8[], ends xid8[], after_id bigint, max_rows int, max_bytes bigint)
RETURNS SETOF tidings.change LANGUAGE plpgsql STABLE
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off SET jit = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    c tidings.change;
BEGIN
    FOR i IN 1 .. cardinality(firsts) LOOP
        FOR c IN SELECT * FROM tidings.change WHERE (xid, id) > (firsts[i], after_id) AND xid < ends[i] ORDER BY xid, id LOOP
            RETURN NEXT c;
            max_rows := max_rows - 1;
            max_bytes := max_bytes - coalesce(octet_length(c.cid), 0) - coalesce(octet_length(c.content::text), 0);
            IF max_rows <= 0 OR max_bytes <= 0 THEN
                RETURN;
            END IF;
        END LOOP;
        after_id := 0;
    END LOOP;
END
$$;
-- Tells whether text spells a value of the sample's type.
CREATE OR REPLACE FUNCTION tidings.accepts(value text, sample anyelement) RETURNS boolean LANGUAGE plpgsql STABLE AS $$
BEGIN
    sample := value;
    RETURN true;
EXCEPTION WHEN data_exception THEN
    RETURN false;
END
$$;
-- Sums up the files of a table's partitions, or of those no newer than a given one.
CREATE OR REPLACE FUNCTION tidings.partitions(root oid, up_to oid, OUT newest oid, OUT digest text) LANGUAGE plpgsql STABLE AS $$
BEGIN
    WITH RECURSIVE tree(member) AS (
        SELECT root UNION ALL SELECT inhrelid FROM tree JOIN pg_catalog.pg_inherits ON inhparent = member)
    SELECT coalesce(max(member), 0),
           coalesce(sum(hashtextextended(member || '/' || (SELECT relfilenode FROM pg_catalog.pg_class WHERE oid = member), 0)), 0)
    INTO newest, digest FROM tree WHERE member <> root AND (up_to IS NULL OR member <= up_to);
END
$$;
COMMENT ON SCHEMA tidings IS 'Change capture by tidings, format 1, version ca1a89e734ab';
GRANT USAGE ON SCHEMA tidings TO "postgres";
GRANT SELECT, INSERT, DELETE ON tidings.change, tidings.change_archive, tidings.hub, tidings.mark TO "postgres";
GRANT UPDATE ON tidings.hub TO "postgres";
GRANT EXECUTE ON FUNCTION tidings.lineage, tidings.changes, tidings.accepts, tidings.partitions TO "postgres";
INSERT INTO tidings.hub (name, lineage) VALUES ('edu', tidings.lineage()) ON CONFLICT DO NOTHING;
CREATE OR REPLACE FUNCTION tidings.capture_seat_c090efe488aa() RETURNS trigger LANGUAGE plpgsql
SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off AS $body$
-- Made by tidings apply, version dd8b7973f263.
DECLARE
    lone_type int; lone_cid text; lone_content json;
BEGIN
    -- A block that only reads takes no transaction id. What follows it works for columns of any type.
    BEGIN
        IF TG_OP = 'UPDATE' THEN
            -- Most updates change one row and keep its key, and for those the grouping below is dear.
            SELECT 3,
                CASE WHEN o."id" IS NOT NULL AND r."id" IS NOT NULL AND (concat(o."id") COLLATE "C") = (concat(r."id") COLLATE "C") THEN (concat(r."id") COLLATE "C") END,
                NULL::json
            INTO STRICT lone_type, lone_cid, lone_content FROM old_rows o, new_rows r;
        ELSIF TG_OP = 'DELETE' THEN
            PERFORM r."id" FROM old_rows r WHERE false;
        ELSIF TG_OP = 'INSERT' THEN
            PERFORM r."id" FROM new_rows r WHERE false;
        END IF;
    EXCEPTION WHEN too_many_rows OR no_data_found THEN
        lone_cid := NULL;
    WHEN OTHERS THEN
        INSERT INTO tidings.change (type, entity) VALUES (3, 'seat');
        RETURN NULL;
    END;
    IF lone_cid IS NOT NULL THEN
        INSERT INTO tidings.change (type, entity, watched, cid, content) VALUES (lone_type, 'seat', NULL, lone_cid, lone_content);
    ELSIF TG_OP = 'UPDATE' THEN
        -- Old and new rows are not paired, and a key may repeat, so they are grouped and not joined.
        INSERT INTO tidings.change (type, entity, watched, cid, content)
        SELECT CASE WHEN bool_and(is_new) THEN 1 WHEN NOT bool_or(is_new) THEN 2 ELSE 3 END,
            'seat', NULL, cid,
            NULL
        FROM (
            SELECT false AS is_new, (concat(r."id") COLLATE "C") COLLATE "C" AS cid FROM old_rows r WHERE r."id" IS NOT NULL
            UNION ALL
            SELECT true, (concat(r."id") COLLATE "C") COLLATE "C" AS cid FROM new_rows r WHERE r."id" IS NOT NULL
        ) sides GROUP BY cid;
    ELSIF TG_OP = 'INSERT' THEN
        INSERT INTO tidings.change (type, entity, watched, cid, content)
        SELECT 1, 'seat', NULL, (concat(r."id") COLLATE "C"),
            NULL
        FROM new_rows r WHERE r."id" IS NOT NULL;
    ELSIF TG_OP = 'DELETE' THEN
        INSERT INTO tidings.change (type, entity, watched, cid, content)
        SELECT 2, 'seat', NULL, (concat(r."id") COLLATE "C"),
            NULL
        FROM old_rows r WHERE r."id" IS NOT NULL;
    ELSE
        INSERT INTO tidings.change (type, entity) VALUES (3, 'seat');
    END IF;
    RETURN NULL;
END
$body$;
REVOKE ALL ON FUNCTION tidings.capture_seat_c090efe488aa() FROM PUBLIC;
CREATE OR REPLACE TRIGGER tidings_seat_c090efe488aa_insert AFTER INSERT ON public.seat REFERENCING NEW TABLE AS new_rows FOR EACH STATEMENT EXECUTE FUNCTION tidings.capture_seat_c090efe488aa('seat');
ALTER TABLE public.seat ENABLE ALWAYS TRIGGER tidings_seat_c090efe488aa_insert;
CREATE OR REPLACE TRIGGER tidings_seat_c090efe488aa_update AFTER UPDATE ON public.seat REFERENCING OLD TABLE AS old_rows NEW TABLE AS new_rows FOR EACH STATEMENT EXECUTE FUNCTION tidings.capture_seat_c090efe488aa('seat');
ALTER TABLE public.seat ENABLE ALWAYS TRIGGER tidings_seat_c090efe488aa_update;
CREATE OR REPLACE TRIGGER tidings_seat_c090efe488aa_delete AFTER DELETE ON public.seat REFERENCING OLD TABLE AS old_rows FOR EACH STATEMENT EXECUTE FUNCTION tidings.capture_seat_c090efe488aa('seat');
ALTER TABLE public.seat ENABLE ALWAYS TRIGGER tidings_seat_c090efe488aa_delete;
CREATE OR REPLACE TRIGGER tidings_seat_c090efe488aa_truncate AFTER TRUNCATE ON public.seat FOR EACH STATEMENT EXECUTE FUNCTION tidings.capture_seat_c090efe488aa('seat');
ALTER TABLE public.seat ENABLE ALWAYS TRIGGER tidings_seat_c090efe488aa_truncate;
