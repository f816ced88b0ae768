-- A publication FOR ALL TABLES forbids updates and deletes in a table that has neither a key nor a replica identity.
ALTER TABLE tidings_store.applied REPLICA IDENTITY FULL;

-- The sites of an installation share a process, an address and a console.
ALTER TABLE tidings_store.site ADD installation text;
UPDATE tidings_store.site SET installation = name;
ALTER TABLE tidings_store.site ALTER installation SET NOT NULL;

-- An event is kept in the record table. Its sequence number, "turn", is its batch times 2^24, plus its place in that batch.
ALTER TABLE tidings_store.record ADD turn bigint, ADD expires timestamptz;
UPDATE tidings_store.record r SET turn = (r.version << 24) + e.place
FROM (SELECT ctid, row_number() OVER (PARTITION BY version ORDER BY entity, ctid) AS place FROM tidings_store.record WHERE op = 'event') e
WHERE r.ctid = e.ctid;
CREATE INDEX ON tidings_store.record (entity, turn) WHERE turn IS NOT NULL;

-- The events and batches after this one are kept. Unlike the horizon, a new epoch does not move it.
ALTER TABLE tidings_store.hub ADD kept_from bigint NOT NULL DEFAULT 0;

ALTER TABLE tidings_store.mirror ADD expires timestamptz;

-- Events that the source accepted for an entity that the hub does not know as one of events yet. The body is as in pending.
CREATE TABLE tidings_store.early (
  id     bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
  hub    int NOT NULL REFERENCES tidings_store.hub ON DELETE CASCADE,
  entity text NOT NULL,
  since  bigint NOT NULL,
  size   bigint NOT NULL,
  body   bytea NOT NULL
);

-- The scopes of the record's rows, joined by "#". The empty scope concerns every view.
ALTER TABLE tidings_store.problem ADD scopes text NOT NULL DEFAULT '';

-- What verify last established about each subscriber. A target that was never proven equal has the year 1 in equal_at.
CREATE TABLE tidings_store.proof (
  site         text NOT NULL REFERENCES tidings_store.site ON DELETE CASCADE,
  subscriber   text NOT NULL,
  definition   text NOT NULL,
  load         text NOT NULL,
  run          text NOT NULL,
  checked_at   timestamptz NOT NULL DEFAULT now(),
  equal_at     timestamptz NOT NULL,
  differences  bigint NOT NULL,
  foreign_rows bigint NOT NULL,
  PRIMARY KEY (site, subscriber)
);

-- What the source's catalog last said about each entity's tables. An entity without a row here is resynced when it gets one.
CREATE TABLE tidings_store.stamp (
  entity  int PRIMARY KEY REFERENCES tidings_store.entity ON DELETE CASCADE,
  digest  text NOT NULL, -- of the whole stamp
  tables  text[] NOT NULL,
  columns text[] NOT NULL,
  altered jsonb, -- when each table was last altered, where the engine's columns have no ids
  fault   text NOT NULL, -- why capture misses changes, or empty
  triggers text[] NOT NULL, -- those of capture that are in place, or were until someone dropped them
  switched_off boolean NOT NULL, -- someone has dropped or disabled one, so the hub must not restore it
  followed text NOT NULL DEFAULT '', -- of an entity that evolves: the last digest that a running hub has dealt with
  obstacle text NOT NULL DEFAULT '' -- why the hub could not follow it, or empty
);

ALTER TABLE tidings_store.entity ADD evolves boolean NOT NULL DEFAULT false;

-- What a revision changed, in words. They hold names and types only, so they are not encrypted.
ALTER TABLE tidings_store.revision ADD summary text[] NOT NULL DEFAULT '{}';

-- What each subscriber's target last said, for the status to show while the target is out of reach.
CREATE TABLE tidings_store.figures (
  site       text NOT NULL REFERENCES tidings_store.site ON DELETE CASCADE,
  subscriber text NOT NULL,
  cursor     text NOT NULL,
  batch      bigint NOT NULL,
  parked     int NOT NULL,
  read_at    timestamptz NOT NULL,
  PRIMARY KEY (site, subscriber)
);

-- What a consumer last said of itself, and when.
ALTER TABLE tidings_store.position ADD condition json NOT NULL DEFAULT '{}', ADD told_at timestamptz;

-- "Audit" means the comparison of the hub's records with its source. The console's trail is a table of actions.
ALTER TABLE tidings_store.audit RENAME TO action;

-- When a resync was asked for. Once it has finished, the entity's records are proven equal to the source as of then.
ALTER TABLE tidings_store.pending ADD asked_at timestamptz;

CREATE TABLE tidings_store.entity_audit (
  entity         int PRIMARY KEY REFERENCES tidings_store.entity ON DELETE CASCADE,
  audited_at     timestamptz NOT NULL DEFAULT '-infinity', -- the records were proven equal to the source as of this time
  scheduled_at   timestamptz NOT NULL DEFAULT '-infinity', -- a paced pass is due while this is later than audited_at
  asked_at       timestamptz NOT NULL DEFAULT '-infinity', -- an unpaced one is due while this is
  started_at     timestamptz, -- of the pass under way
  finished_at    timestamptz, -- of the last pass
  page           bigint NOT NULL DEFAULT 0, -- counts the saved pages, which fences a process that has outlived its lease
  progress       bytea NOT NULL DEFAULT '',
  suspects_batch bigint NOT NULL DEFAULT -1, -- the "since" of the pending work that the pass waits for
  leased_until   timestamptz NOT NULL DEFAULT '-infinity',
  rest_until     timestamptz NOT NULL DEFAULT '-infinity',
  mended         bigint NOT NULL DEFAULT 0, -- by the last pass
  mended_before  bigint NOT NULL DEFAULT 0, -- mended_total when the last pass finished
  mended_total   bigint NOT NULL DEFAULT 0
);

-- How many records a batch has mended in the same scopes, so that a grant learns only of its own.
CREATE TABLE tidings_store.mended (
  id        bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
  entity    int NOT NULL REFERENCES tidings_store.entity ON DELETE CASCADE,
  mended_at timestamptz NOT NULL DEFAULT clock_timestamp(),
  scopes    text NOT NULL,
  records   bigint NOT NULL
);
CREATE INDEX ON tidings_store.mended (entity, mended_at);

-- The passes that grants have started lately.
CREATE TABLE tidings_store.audit_request (
  id         bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
  hub        int NOT NULL REFERENCES tidings_store.hub ON DELETE CASCADE,
  grant_name text NOT NULL,
  asked_at   timestamptz NOT NULL DEFAULT now()
);

-- The entities that a hub no longer has. Their records stay under the same id, with keys and without data.
CREATE TABLE tidings_store.removed_entity (
  id   int PRIMARY KEY,
  hub  int NOT NULL REFERENCES tidings_store.hub ON DELETE CASCADE,
  name text NOT NULL,
  UNIQUE (hub, name)
);

-- How far a hub has read its source's log. A hub has a row here once it has used log capture.
CREATE TABLE tidings_store.log_reader (
  hub        int PRIMARY KEY REFERENCES tidings_store.hub ON DELETE CASCADE,
  active     boolean NOT NULL, -- the latest revision captures from the log
  run        text NOT NULL, -- changes with each revision and each new origin, which stops whoever reads
  turn       bigint NOT NULL DEFAULT 0, -- counts the saves, which fences a second reader
  log_offset numeric(20), -- NULL while the position is lost
  resume     text NOT NULL DEFAULT '',
  spooled    bigint NOT NULL DEFAULT 0, -- counts the changes ever spooled
  saved_at   timestamptz NOT NULL DEFAULT now()
);

-- Changes that have been read from the source's log, and that no batch has taken yet.
CREATE TABLE tidings_store.spool (
  hub          int NOT NULL REFERENCES tidings_store.hub ON DELETE CASCADE,
  id           bigint NOT NULL, -- the number of changes spooled before it
  changes      int NOT NULL,
  oldest       timestamptz NOT NULL,
  after_offset numeric(20) NOT NULL, -- its transactions were committed after this point of the log
  fence        bytea, -- NULL once every snapshot shows it
  spooled_at   timestamptz NOT NULL DEFAULT now(),
  retry_at     timestamptz, -- set when a batch has read it and kept it, because its snapshot did not show all of it
  body         bytea NOT NULL,
  PRIMARY KEY (hub, id)
);
ALTER TABLE tidings_store.spool ALTER body SET STORAGE EXTERNAL; -- a chunk is too short-lived to be worth compressing

-- A function, like head, so that its plan is kept and uses the index however small the spool was.
CREATE FUNCTION tidings_store.spool_head(of_hub int) RETURNS TABLE (
  reads_log boolean, reader_run text, reader_turn bigint, read_through numeric, spooled_ever bigint, unscanned bigint,
  has_kept boolean, retry_due boolean
) LANGUAGE plpgsql STABLE
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off SET jit = off SET plan_cache_mode = force_generic_plan AS $$
BEGIN
  RETURN QUERY
  SELECT r.active, r.run, r.turn, coalesce(r.log_offset, 0), r.spooled, r.spooled - n.id,
    k.due IS NOT NULL, coalesce(k.due <= now(), false)
  FROM tidings_store.log_reader r,
    LATERAL (SELECT coalesce((SELECT id FROM tidings_store.spool WHERE hub = r.hub AND retry_at IS NULL ORDER BY id LIMIT 1), r.spooled)
      AS id OFFSET 0) n,
    LATERAL (SELECT min(retry_at) AS due FROM tidings_store.spool WHERE hub = r.hub AND id < n.id) k
  WHERE r.hub = of_hub;
  IF NOT FOUND THEN
    RETURN QUERY SELECT false, '', 0::bigint, 0::numeric, 0::bigint, 0::bigint, false, false;
  END IF;
END
$$;

-- A resync that changes ask for waits for the one under way, and then for the entity's rest to end.
ALTER TABLE tidings_store.pending ADD again boolean NOT NULL DEFAULT false;
CREATE UNIQUE INDEX ON tidings_store.pending (entity) WHERE again;
ALTER TABLE tidings_store.entity ADD rests_until timestamptz NOT NULL DEFAULT '-infinity';

DROP FUNCTION tidings_store.head;
CREATE FUNCTION tidings_store.head(site_name text) RETURNS TABLE (
  hub_id int, revision int, epoch text, batch bigint, batch_id text, place bytea, complete boolean, drained bigint,
  log_from bigint, horizon bigint, has_pending boolean, suspended int[], has_released boolean, next_event timestamptz,
  server_identity text, resting int[]
) LANGUAGE plpgsql STABLE
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off SET jit = off SET plan_cache_mode = force_generic_plan AS $$
BEGIN
  RETURN QUERY
  SELECT h.id, s.revision, h.epoch, h.head, b.id, b.position, b.complete, h.drained, h.log_from, h.horizon,
    EXISTS (SELECT FROM tidings_store.pending p JOIN tidings_store.entity e ON e.id = p.entity
            WHERE e.hub = h.id AND e.retry_at <= now() AND NOT e.paused AND NOT (p.again AND e.rests_until > now())),
    r.ids,
    (SELECT due_at FROM tidings_store.held WHERE hub = h.id AND due_at <= h.released AND entity <> ALL (r.ids)
     ORDER BY due_at LIMIT 1) IS NOT NULL,
    (SELECT due_at FROM tidings_store.held WHERE hub = h.id AND due_at > h.released ORDER BY due_at LIMIT 1),
    extract(epoch FROM pg_postmaster_start_time()) || ' ' || pg_relation_filepath(h.tableoid),
    ARRAY(SELECT id FROM tidings_store.entity WHERE hub = h.id AND rests_until > now())
  FROM tidings_store.hub h
  JOIN tidings_store.site s ON s.name = h.site
  -- Only the primary key gives this order, so a plan made while the log was short stays good.
  CROSS JOIN LATERAL (SELECT * FROM tidings_store.batch WHERE hub = h.id AND number >= h.head ORDER BY number LIMIT 1) b
  CROSS JOIN LATERAL (
    SELECT ARRAY(SELECT id FROM tidings_store.entity WHERE hub = h.id AND (retry_at > now() OR paused)) AS ids OFFSET 0) r
  WHERE h.site = site_name;
END
$$;

-- Definitions that someone is preparing in the console. The body is encrypted, as it holds passwords.
CREATE TABLE tidings_store.draft (
  installation text NOT NULL,
  name         text NOT NULL, -- of a site, which need not exist yet
  version      int NOT NULL,
  author       text NOT NULL,
  saved_at     timestamptz NOT NULL DEFAULT now(),
  body         bytea NOT NULL,
  PRIMARY KEY (installation, name)
);

-- Accounts, sessions and the audit trail belong to the installation, and outlive its sites.
CREATE TABLE tidings_store.installation (name text PRIMARY KEY, uid text NOT NULL);
INSERT INTO tidings_store.installation SELECT name, uid FROM tidings_store.site;
ALTER TABLE tidings_store.account DROP CONSTRAINT account_site_fkey,
  ADD limited boolean NOT NULL DEFAULT false, ADD tasks text[] NOT NULL DEFAULT '{}';
ALTER TABLE tidings_store.guess DROP CONSTRAINT guess_site_fkey;
ALTER TABLE tidings_store.action DROP CONSTRAINT audit_site_fkey,
  ADD task text NOT NULL DEFAULT '', ADD revision int NOT NULL DEFAULT 0, ADD refused boolean NOT NULL DEFAULT false;
UPDATE tidings_store.action SET task = site;
ALTER TABLE tidings_store.account RENAME site TO installation;
ALTER TABLE tidings_store.session RENAME site TO installation;
ALTER TABLE tidings_store.guess RENAME site TO installation;
ALTER TABLE tidings_store.action RENAME site TO installation;

-- The program writes a record's data without its column names, and compresses messages itself. JSON is a valid form of
-- both, so the rows that exist stay as they are. A page of records keeps room to update half of them without new index entries.
ALTER TABLE tidings_store.record SET (fillfactor = 65);
ALTER TABLE tidings_store.message ALTER body SET STORAGE EXTERNAL;

-- Few records are in more than one scope, so the index by key is a third smaller without the scope.
DROP INDEX tidings_store.record_entity_scope_key_idx;
ALTER TABLE tidings_store.record DROP CONSTRAINT record_pkey, ADD PRIMARY KEY (entity, scope, key);
CREATE INDEX record_by_key ON tidings_store.record (entity, key);

-- A scope still has one row. With the batch in the key, the index leads to it past the dead rows that an open transaction keeps.
ALTER TABLE tidings_store.tip DROP CONSTRAINT tip_pkey, ADD PRIMARY KEY (hub, scope, batch), RESET (fillfactor);
