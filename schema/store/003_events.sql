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

-- The time up to which a timer has released the held events.
ALTER TABLE tidings_store.hub ADD released timestamptz NOT NULL DEFAULT '-infinity';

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

ALTER TABLE tidings_store.entity ADD paused boolean NOT NULL DEFAULT false;
ALTER TABLE tidings_store.site ADD paused text[] NOT NULL DEFAULT '{}'; -- subscribers

-- A relay's copy of the hub that it follows, which is the relay's source. Whoever writes the copy holds
-- the lock on its row here, so the rows' turns commit in order.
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
