-- Makes format 5, the oldest that tidings opens. A migration's number is the format that it leaves.
CREATE SCHEMA IF NOT EXISTS tidings_store;

CREATE TABLE tidings_store.format (version int NOT NULL);
INSERT INTO tidings_store.format VALUES (0);

-- A site is what one config file defines. Several may share a store.
CREATE TABLE tidings_store.site (
  name     text PRIMARY KEY,
  uid      text NOT NULL, -- keeps its task queues apart from those of a site with the same name in another store
  revision int  NOT NULL,
  subscribers text[] NOT NULL,
  paused   text[] NOT NULL DEFAULT '{}' -- the subscribers that are paused
);

CREATE TABLE tidings_store.revision (
  site       text NOT NULL REFERENCES tidings_store.site ON DELETE CASCADE,
  number     int  NOT NULL,
  applied_at timestamptz NOT NULL DEFAULT now(),
  author     text NOT NULL,
  body       text NOT NULL,
  PRIMARY KEY (site, number)
);

-- Each running process says here what it runs and what stalls it.
CREATE TABLE tidings_store.process (
  site    text NOT NULL REFERENCES tidings_store.site ON DELETE CASCADE,
  name    text NOT NULL,
  seen_at timestamptz NOT NULL,
  report  text NOT NULL,
  PRIMARY KEY (site, name)
);

-- One row for each Apply that changed something.
CREATE TABLE tidings_store.applied (
  site       text NOT NULL REFERENCES tidings_store.site ON DELETE CASCADE,
  subscriber text NOT NULL,
  applied_at timestamptz NOT NULL DEFAULT clock_timestamp(),
  after_batch bigint NOT NULL,
  last_batch bigint NOT NULL,
  loading    boolean NOT NULL,
  written    int NOT NULL,
  removed    int NOT NULL,
  parked     int NOT NULL
);
CREATE INDEX ON tidings_store.applied (site, subscriber, applied_at);

CREATE TABLE tidings_store.verification (
  site        text NOT NULL REFERENCES tidings_store.site ON DELETE CASCADE,
  run         text NOT NULL,
  subscriber  text NOT NULL,
  finished_at timestamptz NOT NULL DEFAULT now(),
  findings    bytea NOT NULL,
  PRIMARY KEY (site, run)
);
CREATE INDEX ON tidings_store.verification (site, finished_at);

-- Whoever changes a hub's records or log holds the lock on its row here.
CREATE TABLE tidings_store.hub (
  id       int GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
  site     text NOT NULL UNIQUE REFERENCES tidings_store.site ON DELETE CASCADE,
  epoch    text NOT NULL,
  head     bigint NOT NULL DEFAULT 0, -- the last batch in the log
  drained  bigint NOT NULL DEFAULT 0, -- the last batch that took every change that it saw
  log_from bigint NOT NULL DEFAULT 0, -- the log holds the batches after this one
  horizon  bigint NOT NULL DEFAULT 0, -- tombstones after this batch are kept
  released timestamptz NOT NULL DEFAULT '-infinity' -- the waiting events that are due by this time may be published
);

CREATE TABLE tidings_store.entity (
  id       int GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
  hub      int  NOT NULL REFERENCES tidings_store.hub ON DELETE CASCADE,
  name     text NOT NULL,
  broken   text NOT NULL DEFAULT '',
  retry_at timestamptz NOT NULL DEFAULT '-infinity',
  paused   boolean NOT NULL DEFAULT false,
  UNIQUE (hub, name)
);

-- Every shape that an entity has had.
CREATE TABLE tidings_store.shape (
  hub  int  NOT NULL REFERENCES tidings_store.hub ON DELETE CASCADE,
  id   text NOT NULL,
  entity text NOT NULL,
  body text NOT NULL,
  PRIMARY KEY (hub, id)
);

-- Work left for later batches: deferred changes, or a resync and its progress.
CREATE TABLE tidings_store.pending (
  id      bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
  entity  int NOT NULL REFERENCES tidings_store.entity ON DELETE CASCADE,
  since   bigint NOT NULL, -- the batch that first deferred it
  resync  boolean NOT NULL,
  size    bigint NOT NULL, -- the changes in the body, or the keys that a resync has read
  total   bigint NOT NULL, -- about how many keys a resync will read
  body    bytea NOT NULL
);
CREATE INDEX ON tidings_store.pending (entity);

-- Records that cannot be published as they are.
CREATE TABLE tidings_store.problem (
  entity int NOT NULL REFERENCES tidings_store.entity ON DELETE CASCADE,
  key    text COLLATE "C" NOT NULL,
  reason text NOT NULL,
  since  timestamptz NOT NULL DEFAULT now(),
  PRIMARY KEY (entity, key)
);

CREATE TABLE tidings_store.batch (
  hub          int NOT NULL REFERENCES tidings_store.hub ON DELETE CASCADE,
  number       bigint NOT NULL,
  id           text NOT NULL,
  position     bytea NOT NULL, -- in the source, after this batch
  complete     boolean NOT NULL DEFAULT true,
  changes      int NOT NULL DEFAULT 0,
  entries      int NOT NULL DEFAULT 0,
  messages     int NOT NULL DEFAULT 0,
  markers      bytea,
  scanned_at   timestamptz NOT NULL DEFAULT now(),
  logged_at    timestamptz NOT NULL DEFAULT clock_timestamp(),
  published_at timestamptz,
  notified_at  timestamptz,
  PRIMARY KEY (hub, number)
);
CREATE INDEX ON tidings_store.batch (hub, logged_at);
CREATE INDEX ON tidings_store.batch (hub, number) WHERE notified_at IS NULL;

-- Published rversions that the source has yet to acknowledge, which makes them odd.
CREATE TABLE tidings_store.receipt (
  entity   int NOT NULL REFERENCES tidings_store.entity ON DELETE CASCADE,
  batch    bigint NOT NULL,
  tried_at timestamptz NOT NULL DEFAULT now(),
  body     bytea NOT NULL,
  PRIMARY KEY (entity, batch)
);

-- Here and below a scope ends in a slash, which makes a scope and all below it one range.
-- The last batch that touched each scope, at or below it.
CREATE TABLE tidings_store.tip (
  hub      int NOT NULL,
  scope    text COLLATE "C" NOT NULL,
  batch    bigint NOT NULL,
  batch_id text NOT NULL,
  PRIMARY KEY (hub, scope)
) WITH (fillfactor = 50);

-- The last published state of each record in each scope. The tables from here on are written in
-- bulk and have no foreign keys, which would cost a lookup for each row.
CREATE TABLE tidings_store.record (
  version  bigint NOT NULL,
  entity   int NOT NULL,
  type     int NOT NULL,
  key      text COLLATE "C" NOT NULL,
  scope    text COLLATE "C" NOT NULL,
  op       text NOT NULL,
  shape    text NOT NULL,
  digest   bytea, -- NULL in a tombstone
  ref      text NOT NULL,
  earlier  bigint[], -- the latest versions before this one
  data     bytea,
  PRIMARY KEY (entity, key, scope)
) WITH (fillfactor = 55);
CREATE INDEX ON tidings_store.record (entity, scope, key);

CREATE TABLE tidings_store.message (
  batch   bigint NOT NULL,
  hub     int NOT NULL,
  part    int NOT NULL,
  entries int NOT NULL,
  size    int NOT NULL, -- with the bodies that it refers to
  entity  text NOT NULL,
  scope   text COLLATE "C" NOT NULL,
  body    bytea NOT NULL,
  PRIMARY KEY (hub, batch, scope, part)
);

-- The bodies of entries that are too large for a message.
CREATE TABLE tidings_store.large (
  ref     text PRIMARY KEY,
  entity  int NOT NULL,
  key     text COLLATE "C" NOT NULL,
  scope   text COLLATE "C" NOT NULL,
  version bigint NOT NULL,
  body    bytea NOT NULL
);

-- The default compression would cost more than the rest of a batch.
DO $$
DECLARE
  col record;
BEGIN
  FOR col IN SELECT * FROM (VALUES ('pending', 'body'), ('receipt', 'body'), ('batch', 'markers'),
                                   ('record', 'data'), ('message', 'body'), ('large', 'body')) c (rel, name) LOOP
    BEGIN
      EXECUTE format('ALTER TABLE tidings_store.%I ALTER %I SET COMPRESSION lz4', col.rel, col.name);
    EXCEPTION WHEN feature_not_supported THEN
      EXECUTE format('ALTER TABLE tidings_store.%I ALTER %I SET STORAGE EXTERNAL', col.rel, col.name);
    END;
  END LOOP;
END $$;

-- Where each consumer of the feed last reported to be.
CREATE TABLE tidings_store.position (
  hub        int  NOT NULL REFERENCES tidings_store.hub ON DELETE CASCADE,
  grant_name text NOT NULL,
  consumer   text NOT NULL,
  scope      text COLLATE "C" NOT NULL, -- with a final slash
  epoch      text NOT NULL,
  batch      bigint NOT NULL,
  loading    boolean NOT NULL,
  parked     int NOT NULL,
  seen_at    timestamptz NOT NULL,
  PRIMARY KEY (hub, grant_name, consumer)
) WITH (fillfactor = 50);

-- Events that wait for their time, or for the end of their merge window.
CREATE TABLE tidings_store.held (
  hub       int NOT NULL,
  entity    int NOT NULL REFERENCES tidings_store.entity ON DELETE CASCADE,
  key       text COLLATE "C" NOT NULL,
  scope     text COLLATE "C" NOT NULL,
  merge_key text COLLATE "C" NOT NULL,
  ready_at  timestamptz NOT NULL, -- when it was emitted, or asked to be delivered
  due_at    timestamptz NOT NULL, -- and then the window, if it has a merge key
  turn      bigint GENERATED ALWAYS AS IDENTITY,
  data      bytea NOT NULL,
  PRIMARY KEY (entity, key)
);
CREATE INDEX ON tidings_store.held (hub, due_at);
CREATE INDEX ON tidings_store.held (entity, scope, merge_key, ready_at) WHERE merge_key <> '';

CREATE TABLE tidings_store.event_count (
  site    text NOT NULL REFERENCES tidings_store.site ON DELETE CASCADE,
  hour    timestamptz NOT NULL,
  entity  text NOT NULL,
  scope   text COLLATE "C" NOT NULL,
  channel text NOT NULL,
  outcome text NOT NULL,
  events  bigint NOT NULL,
  PRIMARY KEY (site, hour, entity, scope, channel, outcome)
) WITH (fillfactor = 70);

-- A relay's copy of the hub that it follows, which is the relay's source. Whoever writes the copy holds
-- the lock on its row here, so the rows' sequence numbers (the column "turn") commit in order.
CREATE TABLE tidings_store.relay (
  id    int GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
  hub   text NOT NULL UNIQUE,
  view  text NOT NULL, -- what it should follow
  state text NOT NULL DEFAULT '{}',
  turn  bigint NOT NULL DEFAULT 0,
  notified bigint NOT NULL DEFAULT 0
);

CREATE TABLE tidings_store.mirror (
  turn       bigint NOT NULL,
  changed_at timestamptz NOT NULL DEFAULT now(),
  relay      int NOT NULL,
  type       int NOT NULL,
  passing    boolean NOT NULL, -- a removal or an event, of no use once it is notified
  entity     text NOT NULL,
  key        text COLLATE "C" NOT NULL,
  scope      text COLLATE "C" NOT NULL,
  shape      text NOT NULL,
  data       bytea,
  old        bytea,
  PRIMARY KEY (relay, entity, key, scope)
);
CREATE INDEX ON tidings_store.mirror (relay, turn);
CREATE INDEX ON tidings_store.mirror (relay, turn) WHERE passing;

-- Who may use the console.
CREATE TABLE tidings_store.account (
  site     text NOT NULL REFERENCES tidings_store.site ON DELETE CASCADE,
  name     text NOT NULL,
  admin    boolean NOT NULL,
  contents boolean NOT NULL,
  scope    text NOT NULL,
  hash     text NOT NULL,
  PRIMARY KEY (site, name)
);

CREATE TABLE tidings_store.session (
  digest     bytea PRIMARY KEY, -- of the cookie's token
  site       text NOT NULL,
  account    text NOT NULL,
  expires_at timestamptz NOT NULL,
  FOREIGN KEY (site, account) REFERENCES tidings_store.account ON DELETE CASCADE
);

-- Recent attempts to sign in, by name and by address.
CREATE TABLE tidings_store.guess (
  site       text NOT NULL REFERENCES tidings_store.site ON DELETE CASCADE,
  subject    text NOT NULL,
  count      int NOT NULL,
  expires_at timestamptz NOT NULL,
  PRIMARY KEY (site, subject)
);
CREATE INDEX ON tidings_store.guess (expires_at);

CREATE TABLE tidings_store.audit (
  site    text NOT NULL REFERENCES tidings_store.site ON DELETE CASCADE,
  id      bigint GENERATED ALWAYS AS IDENTITY,
  at      timestamptz NOT NULL DEFAULT now(),
  actor   text NOT NULL,
  address text NOT NULL,
  action  text NOT NULL,
  object  text NOT NULL,
  PRIMARY KEY (site, id)
);

-- The entries logged in each quarter of an hour, which add up to days in any zone.
CREATE TABLE tidings_store.total (
  hub     int NOT NULL REFERENCES tidings_store.hub ON DELETE CASCADE,
  quarter timestamptz NOT NULL,
  op      text NOT NULL,
  entries bigint NOT NULL,
  PRIMARY KEY (hub, quarter, op)
) WITH (fillfactor = 70);

-- The head of a site's hub. Every step of a batch reads it, and planning this takes ten times as long as
-- running it. A function keeps its plan, even behind a pooler that keeps no prepared statement.
CREATE FUNCTION tidings_store.head(site_name text) RETURNS TABLE (
  hub_id int, revision int, epoch text, batch bigint, batch_id text, place bytea, complete boolean, drained bigint,
  log_from bigint, horizon bigint, owing boolean, resting int[], releasing boolean, next_event timestamptz, life text
) LANGUAGE plpgsql STABLE
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off SET jit = off SET plan_cache_mode = force_generic_plan AS $$
BEGIN
  RETURN QUERY
  SELECT h.id, s.revision, h.epoch, h.head, b.id, b.position, b.complete, h.drained, h.log_from, h.horizon,
    EXISTS (SELECT FROM tidings_store.pending p JOIN tidings_store.entity e ON e.id = p.entity
            WHERE e.hub = h.id AND e.retry_at <= now() AND NOT e.paused),
    r.ids,
    (SELECT due_at FROM tidings_store.held WHERE hub = h.id AND due_at <= h.released AND entity <> ALL (r.ids) ORDER BY due_at LIMIT 1) IS NOT NULL,
    (SELECT due_at FROM tidings_store.held WHERE hub = h.id AND due_at > h.released ORDER BY due_at LIMIT 1),
    extract(epoch FROM pg_postmaster_start_time()) || ' ' || pg_relation_filepath(h.tableoid)
  FROM tidings_store.hub h
  JOIN tidings_store.site s ON s.name = h.site
  -- Only the primary key gives this order, so a plan made while the log was short stays good.
  CROSS JOIN LATERAL (SELECT * FROM tidings_store.batch WHERE hub = h.id AND number >= h.head ORDER BY number LIMIT 1) b
  CROSS JOIN LATERAL (SELECT ARRAY(SELECT id FROM tidings_store.entity WHERE hub = h.id AND (retry_at > now() OR paused)) AS ids OFFSET 0) r
  WHERE h.site = site_name;
END
$$;
