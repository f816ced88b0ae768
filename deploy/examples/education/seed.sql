-- Invented people at five invented schools. City 5101 has the districts 07 and 08. School 301 is in
-- another city, so none of the example's subscribers may see it.

INSERT INTO organization VALUES
    (1, 'Chengdu Education Bureau', '5101', NULL),
    (2, 'Wuhou Education Office', '5101', '07'),
    (3, 'Chenghua Education Office', '5101', '08'),
    (4, 'Mianyang Education Bureau', '5107', NULL);

INSERT INTO school VALUES
    (1, '101', 'Ginkgo Middle School', '5101', '07'),
    (2, '102', 'Riverside School', '5101', '07'),
    (3, '103', 'Bamboo Lane School', '5101', '07'),
    (4, '201', 'East Gate School', '5101', '08'),
    (5, '301', 'Hilltop School', '5107', '03');

CREATE FUNCTION pg_temp.person(family bigint, given bigint) RETURNS text LANGUAGE sql
RETURN (ARRAY['林', '王', '陈', '李', '赵', '周', '吴'])[family % 7 + 1]
    || (ARRAY['一', '明', '芳', '伟', '静', '磊', '雪', '晨', '婷', '浩', '悦'])[given % 11 + 1];

INSERT INTO teacher
SELECT n, n % 5 + 1, pg_temp.person(n, n * 3), (ARRAY['Chinese', 'Maths', 'English', 'Science'])[n % 4 + 1], 7000 + n * 55
FROM generate_series(1, 20) n;

INSERT INTO student (id, school_id, name, sex, grade, password_hash)
SELECT n, (n - 1) % 5 + 1, pg_temp.person((n + 1) / 2, n), (ARRAY['M', 'F'])[n % 2 + 1], 6 + n % 4, md5('pupil' || n)
FROM generate_series(1, 200) n;

INSERT INTO student_detail
SELECT id, date '2018-09-01' - grade * 365 + id::int, id || ' Jinli Road', 140 + id % 35 FROM student;

INSERT INTO student_phone
SELECT id, (13800000000 + id * 10 + n)::text FROM student, generate_series(1, 2) n WHERE n <= id % 3;

-- Each guardian has two children, at different schools.
INSERT INTO guardian SELECT n, pg_temp.person(n, n * 5), (13900000000 + n)::text FROM generate_series(1, 100) n;
INSERT INTO family SELECT id, (id + 1) / 2 FROM student;
