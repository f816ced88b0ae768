CREATE SCHEMA IF NOT EXISTS tidings_store;

CREATE TABLE tidings_store.format (version int NOT NULL);
INSERT INTO tidings_store.format VALUES (0);

-- A site is what one config file defines. Several may share a store.
CREATE TABLE tidings_store.site (
  name     text PRIMARY KEY,
  uid      text NOT NULL, -- tells its task queues from those of a namesake in another store
  revision int  NOT NULL,
  subscribers text[] NOT NULL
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
  horizon  bigint NOT NULL DEFAULT 0  -- tombstones after this batch are kept
);

CREATE TABLE tidings_store.entity (
  id       int GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
  hub      int  NOT NULL REFERENCES tidings_store.hub ON DELETE CASCADE,
  name     text NOT NULL,
  broken   text NOT NULL DEFAULT '',
  retry_at timestamptz NOT NULL DEFAULT '-infinity',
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

-- Work that later batches owe: changes that were put off, or a resync and how far it has come.
CREATE TABLE tidings_store.pending (
  id      bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
  entity  int NOT NULL REFERENCES tidings_store.entity ON DELETE CASCADE,
  since   bigint NOT NULL, -- the batch that first owed it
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

-- Published rversions that have yet to be turned odd.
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
