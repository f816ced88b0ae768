CREATE TABLE IF NOT EXISTS tidings_change_archive (
  id BIGINT NOT NULL PRIMARY KEY,
  entity VARCHAR(255) NOT NULL,
  type INT NOT NULL,
  cid LONGTEXT,
  content LONGTEXT,
  watched VARCHAR(300),
  made_at DATETIME(6) NOT NULL,
  taken BIGINT NOT NULL,
  KEY by_record (cid(64)),
  KEY by_age (made_at)
) ENGINE = InnoDB DEFAULT CHARSET = utf8mb4 COLLATE = utf8mb4_bin
