-- Run by psql once, when the volume is new. Neither role may enter the other's databases.
\getenv store_password STORE_PASSWORD
\getenv temporal_password TEMPORAL_PASSWORD
CREATE ROLE tidings LOGIN PASSWORD :'store_password';
CREATE ROLE temporal LOGIN PASSWORD :'temporal_password';
CREATE DATABASE tidings OWNER tidings;
CREATE DATABASE temporal OWNER temporal;
CREATE DATABASE temporal_visibility OWNER temporal;
REVOKE ALL ON DATABASE tidings, temporal, temporal_visibility FROM PUBLIC;
