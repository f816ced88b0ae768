package demo

import (
	"context"
	"database/sql"
	"fmt"
	"maps"
	"strings"
	"time"

	"github.com/tidings/tidings/internal/sleep"
)

// table is a target's table, with a query that works out from the source what it should hold. The
// queries share nothing with the config, so a fault in a scope or a rule shows as a difference.
type table struct {
	subscriber, name string
	columns          string // the first is unique
	expected         string
}

func (t table) selectAll() string { return "SELECT " + t.columns + " FROM " + t.name }

// board gets a row for each notice that arrives. Which notices are merged into one row depends on timing,
// so the comparison splits the rows and counts each text.
var board = table{subscriber: school, name: "board", columns: "id, texts", expected: "SELECT text, count(*) FROM sent_notice GROUP BY text"}

func (t table) actual() string {
	if t == board {
		return "SELECT value, count(*) FROM board, json_each(texts) GROUP BY value"
	}
	return t.selectAll()
}

const (
	students  = " FROM student p JOIN school s ON s.id = p.school_id "
	teachers  = " FROM teacher t JOIN school s ON s.id = t.school_id "
	guardians = " FROM guardian g WHERE EXISTS (SELECT" + students + "JOIN family f ON f.student_id = p.id AND f.guardian_id = g.id "

	guardianNames = "(SELECT array_agg(g.name ORDER BY g.id) FROM guardian g, family f WHERE f.guardian_id = g.id AND f.student_id = p.id)"

	inCity     = "WHERE s.city = '5101'"
	inDistrict = inCity + " AND s.district = '07'"
	inSchool   = inDistrict + " AND s.code = '101'"
)

var tables = []table{
	{subscriber: city, name: "organization", columns: "id, name, district",
		expected: "SELECT id, name, district FROM organization s " + inCity},
	{subscriber: city, name: "school", columns: "id, code, name, district",
		expected: "SELECT id, code, name, district FROM school s " + inCity},
	{subscriber: city, name: "teacher", columns: "id, name, subject, district, school",
		expected: "SELECT t.id, t.name, t.subject, s.district, s.code" + teachers + inCity},
	{subscriber: city, name: "student", columns: "id, name, sex, grade, fee, district, school, phones::text, guardians::text",
		expected: `SELECT p.id, p.name, p.sex, p.grade, p.fee, s.district, s.code,
			(SELECT coalesce(array_agg(number ORDER BY number), '{}')::text FROM student_phone WHERE student_id = p.id),
			coalesce(` + guardianNames + ", '{}')::text" + students + inCity},
	{subscriber: city, name: "student_detail", columns: "student_id, born::text, address, height_cm",
		expected: "SELECT p.id, d.born::text, d.address, d.height_cm" + students + "JOIN student_detail d ON d.student_id = p.id " +
			inCity},
	{subscriber: city, name: "guardian", columns: "id, name, phone",
		expected: "SELECT g.id, g.name, g.phone" + guardians + inCity + ")"},

	{subscriber: district, name: "campus", columns: "campus_no, title",
		expected: "SELECT code, name FROM school s " + inDistrict},
	{subscriber: district, name: "pupil", columns: "pupil_no, full_name, grade, campus_no",
		expected: "SELECT p.id, p.name, p.grade, s.code" + students + inDistrict + " AND p.grade >= 7"},
	{subscriber: district, name: "parent", columns: "parent_no, full_name, phone",
		expected: "SELECT g.id, g.name, overlay(g.phone PLACING '****' FROM 4)" + guardians + inDistrict + ")"},

	{subscriber: school, name: "roster", columns: `"no", name, class, sex, fee_fen, guardians, born, height_mm`,
		expected: `SELECT p.id, p.name, 'Grade ' || p.grade, CASE p.sex WHEN 'M' THEN 'boy' WHEN 'F' THEN 'girl' END, (p.fee * 100)::bigint,
			coalesce(array_to_string(` + guardianNames + `, ' & '), ''), to_char(d.born, 'DD/MM/YYYY'), d.height_cm * 10` +
			students + "LEFT JOIN student_detail d ON d.student_id = p.id " + inSchool},
	{subscriber: school, name: "contact", columns: `"no" || ' ' || phone`,
		expected: "SELECT p.id || ' ' || n.number" + students + "JOIN student_phone n ON n.student_id = p.id " + inSchool},
	{subscriber: school, name: "staff", columns: `"no", label`,
		expected: "SELECT t.id, format('%s (%s)', t.name, t.subject)" + teachers + inSchool},
	board,
}

// compare fails unless every table holds exactly what it should.
func (d *demo) compare(ctx context.Context) error {
	d.say("\nComparing each target with the source:")
	differing := 0
	for _, t := range tables {
		want, got, err := d.readBoth(ctx, t)
		if err != nil {
			return err
		}
		result := fmt.Sprintf("%d rows match", len(got))
		if extra, different, missing := differences(want, got); len(extra)+len(different)+len(missing) > 0 {
			result = fmt.Sprintf("DIFFERS: %d missing, %d extra, %d different", len(missing), len(extra), len(different))
			differing++
		}
		d.say("  %-9s %-15s %s", t.subscriber, t.name, result)
	}
	if differing > 0 {
		return fmt.Errorf("%d of %d tables differ from the source", differing, len(tables))
	}
	d.say("Every target matches the source.")
	return nil
}

func (d *demo) readBoth(ctx context.Context, t table) (want, got rows, err error) {
	want, err = read(ctx, d.databases[sourceName], t.expected)
	if err != nil {
		return nil, nil, err
	}
	got, err = read(ctx, d.databases[t.subscriber], t.actual())
	return want, got, err
}

// awaitNotices waits for the notices that are still scheduled at the hub. If one never comes, compare reports it.
func (d *demo) awaitNotices(ctx context.Context) error {
	deadline := time.Now().Add(waitTimeout)
	for time.Now().Before(deadline) {
		want, got, err := d.readBoth(ctx, board)
		if err != nil || maps.Equal(want, got) {
			return err
		}
		sleep.For(ctx, pollInterval)
	}
	return nil
}

// rows holds the text of each row under that of its first column.
type rows map[string]string

func read(ctx context.Context, db *sql.DB, query string) (rows, error) {
	result, err := db.QueryContext(ctx, query)
	if err != nil {
		return nil, err
	}
	defer func() { _ = result.Close() }()
	columns, err := result.Columns()
	if err != nil {
		return nil, err
	}
	values := make([]sql.NullString, len(columns))
	into := make([]any, len(columns))
	texts := make([]string, len(columns))
	for i := range values {
		into[i] = &values[i]
	}
	all := rows{}
	for result.Next() {
		if err := result.Scan(into...); err != nil {
			return nil, err
		}
		for i, value := range values {
			texts[i] = value.String
			if !value.Valid {
				texts[i] = "NULL"
			}
		}
		all[texts[0]] = strings.Join(texts, " | ")
	}
	return all, result.Err()
}

// differences returns the keys of the rows that are only in b, that differ, and that are only in a.
func differences(a, b rows) (added, changed, removed []string) {
	for key, row := range b {
		if old, found := a[key]; !found {
			added = append(added, key)
		} else if old != row {
			changed = append(changed, key)
		}
	}
	for key := range a {
		if _, found := b[key]; !found {
			removed = append(removed, key)
		}
	}
	return added, changed, removed
}
