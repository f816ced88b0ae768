package mysql

import (
	"context"
	"database/sql"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/tidings/tidings/internal/db/mysqldb"
	"github.com/tidings/tidings/internal/db/sqlrows"
	"github.com/tidings/tidings/internal/target"
	"github.com/tidings/tidings/internal/target/sqltarget"
)

// Layout implements target.Alterer.
func (t *Target) Layout(ctx context.Context, table string) (layout target.Layout, err error) {
	err = t.WithConn(ctx, func(conn *sql.Conn) error {
		layout, _, err = t.dialect.layout(ctx, conn, table)
		return err
	})
	return layout, err
}

// definition is the text of SHOW CREATE TABLE, which has one line for each column.
type definition string

const stringConstant = `'((?:[^'\\]|''|\\.)*)'`

var (
	tableComment  = regexp.MustCompile(`\n\) ENGINE=.* COMMENT=` + stringConstant)
	columnComment = regexp.MustCompile(` COMMENT ` + stringConstant + `( CHECK \(.*\))?$`)
	columnType    = regexp.MustCompile(`^\w+(\((?:'(?:[^']|'')*'|[^')])*\))?( unsigned)?( zerofill)?`)

	// bareForm is all that Create wrote before there were marks, and any plain index.
	bareForm = regexp.MustCompile("^CREATE TABLE .*\n(  `.*` \\w+(\\([\\d,]+\\))?( unsigned)?" +
		`( CHARACTER SET utf8mb4)?( COLLATE utf8mb4\w*_bin)?( NOT NULL| NULL DEFAULT NULL| DEFAULT NULL)?( CHECK \(json_valid\(.*\)\))?` +
		",\n)+  PRIMARY KEY .*\n(  KEY .*\n)*" +
		`\) ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_(nopad|0900)_bin ROW_FORMAT=DYNAMIC$`)
)

// column returns what follows a column's name.
func (d definition) column(name string) string {
	_, rest, _ := strings.Cut(string(d), "\n  "+mysqldb.Quote(name)+" ")
	line, _, _ := strings.Cut(rest, "\n")
	return strings.TrimSuffix(line, ",")
}

// madeMark names the table, since CREATE TABLE ... LIKE gives a user's copy the same comment.
func madeMark(table string) string {
	name, _ := mysqldb.ParseTable(table) // the caller has parsed it
	return sqltarget.MadeMark + " (" + url.QueryEscape(strings.ToLower(name.Name)) + ")"
}

func madeOption(table string) string { return "COMMENT = '" + madeMark(table) + "'" }

func (d definition) isMarked(table string) bool {
	m := tableComment.FindStringSubmatch(string(d))
	return m != nil && strings.Contains(m[1], madeMark(table))
}

func (d *dialect) layout(ctx context.Context, conn *sql.Conn, sqlName string) (target.Layout, definition, error) {
	cached, err := d.cached(ctx, conn, sqlName)
	if err != nil {
		return target.Layout{}, "", err
	}
	layout := cached.Layout()
	text := definition(cached.definition)
	layout.Made = text.isMarked(layout.Name)
	onlyKeyRequired := !slices.ContainsFunc(layout.Required, func(name string) bool { return !slices.Contains(layout.Key, name) })
	if !layout.Made && onlyKeyRequired && bareForm.MatchString(cached.definition) {
		layout.Made, err = createdWithLedger(ctx, conn, layout.Name)
	}
	if !layout.Made {
		layout.Handover = "ALTER TABLE " + layout.Name + " " + madeOption(layout.Name)
	}
	return layout, text, err
}

// createdWithLedger reports whether a table was created in the minute after the ledger, as those of a first Install are.
func createdWithLedger(ctx context.Context, conn *sql.Conn, table string) (created bool, err error) {
	name, err := mysqldb.ParseTable(table)
	if err != nil {
		return false, err
	}
	const query = `SELECT COALESCE(TIMESTAMPDIFF(SECOND,
		(SELECT create_time FROM information_schema.tables WHERE table_schema = DATABASE() AND table_name = 'tidings_checkpoint'),
		create_time) BETWEEN 0 AND 60, 0)
		FROM information_schema.tables WHERE table_schema = COALESCE(NULLIF(?, ''), DATABASE()) AND table_name = ?`
	err = sqlrows.ForEach(ctx, conn, query, []any{name.Database, name.Name}, []any{&created}, func() {})
	return created, err
}
