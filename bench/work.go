package main

import "fmt"

const createStudent = `CREATE TABLE student (id bigint PRIMARY KEY, city text NOT NULL, district text NOT NULL, school text NOT NULL,
	name text NOT NULL, born date, grade int, score numeric(5,2), address text, updated_at timestamptz)`

const digestStudent = "SELECT concat(count(*), ' ', sum(hashtextextended(student::text, 0))) FROM student"

// work is the same for every system: rows of about 200 bytes in 5 cities of 10 districts, and
// changes that are 32% inserts, 64% updates and 4% deletes.
//
// Changes come in steps of 25, and four steps cover a block of 100 ids. One pass over the first
// rows touches no key twice, so it leaves nothing to coalesce.
type work struct {
	rows, schools int
	dialect       dialect
	steps         int // taken so far
}

// dialect is what differs between sources.
type dialect struct {
	insert     string // formats the first id, the last id, and the schools in a district
	beginAsync string // begins a transaction whose commit need not wait for the disk
}

var postgresWork = dialect{
	insert: `INSERT INTO student SELECT n, (5101 + n %% 5)::text, to_char(1 + n / 5 %% 10, 'FM00'), (101 + n / 50 %% %[3]d)::text,
		'学生' || n, date '2010-01-01' + n %% 3000, 1 + n %% 12, n %% 10000 / 100.0,
		concat(md5(n::text), md5((-n)::text), md5((7 * n)::text)),
		timestamptz '2026-01-01 00:00Z' + n * interval '1.000001 s' FROM generate_series(%[1]d, %[2]d) n`,
	beginAsync: "BEGIN; SET LOCAL synchronous_commit = off",
}

func newWork(rows int) *work { return &work{rows: rows, schools: 500, dialect: postgresWork} }

func (w *work) insert(first, last int) string {
	return fmt.Sprintf(w.dialect.insert, first, last, max(w.schools/50, 1))
}

// fill makes the table in PostgreSQL, with its first rows.
func (w *work) fill(db *database) {
	db.exec(createStudent, w.insert(1, w.rows), "VACUUM ANALYZE student")
}

// last returns the id of the latest insert.
func (w *work) last() int { return w.rows + 8*w.steps }

// next returns the statements of some steps, which must lie in one block. Each pass deletes other
// rows, and nine leave none to delete.
func (w *work) next(l *lab, steps int) string {
	block := w.steps / 4 % (w.rows / 100) * 100
	step := w.steps % 4
	pass := w.steps / 4 / (w.rows / 100)
	l.require(pass < 9, "the table is too small for this much work; raise -scale")
	inserted := w.last() + 1
	updated := block + 1 + 16*step
	deleted := block + 65 + 4*pass + step
	w.steps += steps
	return fmt.Sprintf("%s; UPDATE student SET score = score + 1, grade = grade + 1 WHERE id BETWEEN %d AND %d; "+
		"DELETE FROM student WHERE id BETWEEN %d AND %d",
		w.insert(inserted, w.last()), updated, updated+16*steps-1, deleted, deleted+steps-1)
}

// buildBacklog commits changes, 100 to a transaction.
func (w *work) buildBacklog(db *database, changes int) {
	for range changes / 100 {
		db.exec(w.dialect.beginAsync + "; " + w.next(db.lab, 4) + "; COMMIT")
	}
}
