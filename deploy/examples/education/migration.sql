-- The application's next release adds a column and fills it in. Nobody runs apply.
ALTER TABLE organization ADD COLUMN hotline text;
UPDATE organization SET hotline = '028-8600' || lpad(id::text, 4, '0');
