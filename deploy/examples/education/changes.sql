-- A student changes grade.
UPDATE student SET grade = 7 + grade % 3 WHERE id = 1;

-- A student enrols at school 101 with a phone and a guardian, in one transaction.
INSERT INTO student (school_id, name, sex, grade) VALUES (1, '林小满', 'F', 7);
INSERT INTO student_detail SELECT max(id), '2012-05-21', '8 Jinli Road', 152 FROM student;
INSERT INTO student_phone SELECT max(id), '13700001234' FROM student;
INSERT INTO family SELECT max(id), 2 FROM student;

-- A notice for school 101 is scheduled for three seconds from now.
WITH sent AS (INSERT INTO sent_notice (text) VALUES ('The bus leaves now.') RETURNING text)
SELECT tidings.emit('notice', '5101/07/101', jsonb_build_object('text', text), deliver_at => now() + interval '3 seconds') FROM sent;

-- Three notices share a merge key, so they arrive as one.
WITH sent AS (INSERT INTO sent_notice (text) VALUES ('Maths: page 12.'), ('English: unit 3.'), ('Art: bring glue.') RETURNING text)
SELECT tidings.emit('notice', '5101/07/101', jsonb_build_object('text', text), merge_key => 'homework') FROM sent;

-- A guardian is renamed, which also changes the records of her children.
UPDATE guardian SET name = CASE name WHEN '王丽' THEN '王莉' ELSE '王丽' END WHERE id = 1;

-- One UPDATE moves school 103 to the other district, and all its people with it.
UPDATE school SET district = CASE district WHEN '07' THEN '08' ELSE '07' END WHERE code = '103';

-- A student transfers between school 101 and school 201, which is in another district.
UPDATE student SET school_id = CASE school_id WHEN 1 THEN 4 ELSE 1 END WHERE id = 11;

-- A password and a salary change. Both are excluded, so nothing arrives.
UPDATE student SET password_hash = md5(password_hash) WHERE id = 6;
UPDATE teacher SET salary = salary + 1 WHERE id = 5;

-- A teacher takes another subject.
UPDATE teacher SET subject = CASE subject WHEN 'Art' THEN 'Music' ELSE 'Art' END WHERE id = 10;

-- School 102 measures its students.
UPDATE student_detail SET height_cm = 140 + (height_cm + 1) % 40
WHERE student_id IN (SELECT id FROM student WHERE school_id = 2);

-- The new student leaves again.
DELETE FROM student WHERE id = (SELECT max(id) FROM student) AND id > 1000;
