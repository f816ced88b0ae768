-- Where each consumer of the feed last said that it stands.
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
