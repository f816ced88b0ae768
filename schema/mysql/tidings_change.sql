CREATE TABLE IF NOT EXISTS tidings_change (
  id BIGINT NOT NULL PRIMARY KEY COMMENT 'UUID_SHORT(): when the server started, then a sequence number',
  entity VARCHAR(255) NOT NULL,
  type INT NOT NULL COMMENT '1 insert, 2 delete, 3 update, 4 critical update, then the code of the entity',
  cid LONGTEXT COMMENT 'the key; a JSON array if it has several parts',
  content LONGTEXT COMMENT 'JSON: old and new values of chosen columns',
  watched VARCHAR(300) COMMENT 'the watched table whose row changed',
  made_at DATETIME(6) NOT NULL COMMENT 'UTC',
  taken BIGINT NOT NULL DEFAULT 0 COMMENT 'the scan that took the change, or 0',
  KEY by_scan (taken)
) ENGINE = InnoDB DEFAULT CHARSET = utf8mb4 COLLATE = utf8mb4_bin
