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
