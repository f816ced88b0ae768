-- A publication FOR ALL TABLES forbids updates and deletes in a table that has neither a key nor a replica identity.
ALTER TABLE tidings_store.applied REPLICA IDENTITY FULL;
