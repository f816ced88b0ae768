CREATE TABLE IF NOT EXISTS tidings_event_entity (
  name VARBINARY(255) NOT NULL PRIMARY KEY COMMENT 'an entity that tidings_emit accepts',
  type INT NOT NULL COMMENT 'of its changes'
) ENGINE = InnoDB
