CREATE TABLE IF NOT EXISTS tidings_capture (
  only_row TINYINT NOT NULL PRIMARY KEY,
  format INT NOT NULL COMMENT 'of the capture objects; a program refuses one newer than its own',
  hub VARCHAR(255) NOT NULL,
  epoch VARCHAR(64) NOT NULL DEFAULT '' COMMENT 'names the origin that the scans descend from',
  token VARCHAR(64) NOT NULL COMMENT 'names the last position whose changes are marked taken',
  taken BIGINT NOT NULL DEFAULT 0 COMMENT 'the number of its scan',
  notified BIGINT NOT NULL DEFAULT 0 COMMENT 'the last scan that is published',
  notified_batch BIGINT NOT NULL DEFAULT 0
) ENGINE = InnoDB DEFAULT CHARSET = utf8mb4 COLLATE = utf8mb4_bin
