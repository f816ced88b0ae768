package mysql

import (
	"context"
	"fmt"
	"slices"
	"strings"

	gomysql "github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/replication"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/db/mysqldb"
)

// logShape places a table's present columns in the rows that follow one table map, which may be older than they are.
// A change of the table that the map does not betray comes later in the log, as a statement that rereads the entity.
type logShape struct {
	tableID uint64
	types   []byte
	columns map[string]*logColumn // by name in lower case; nil if the map does not fit the table
	rowEnd  string                // the column that ends a row's period, in a system-versioned table

	// doubtfulThrough is the second in which the table was last altered, if the map has no names and was first used before that.
	// Columns of one type may have changed places.
	doubtfulThrough int64
}

// isFor relies on the server to give a table a new id when its definition changes, even if the statement is not logged.
// Ids start again with the server.
func (s *logShape) isFor(logged *replication.TableMapEvent) bool {
	return s != nil && s.tableID == logged.TableID && slices.Equal(s.types, logged.ColumnType)
}

// tableLayout is what decoding needs to know of a table besides its columns.
type tableLayout struct {
	altered int64 // a Unix time

	// The server keeps hidden columns after those that information_schema lists.
	versioned bool
	rowEnd    string // empty unless the period's columns are declared
	indexed   int    // one for each of MariaDB's long unique keys and of MySQL's functional key parts
}

func (t *table) layout(ctx context.Context, q mysqldb.Querier) (l tableLayout, err error) {
	query := fmt.Sprintf(`SELECT COALESCE(FLOOR(UNIX_TIMESTAMP(create_time)), 0), table_type = 'SYSTEM VERSIONED',
		COALESCE((SELECT MAX(column_name) FROM information_schema.columns WHERE %[1]s AND generation_expression = 'ROW END'), ''),
		(SELECT COUNT(*) FROM information_schema.statistics
			WHERE %[1]s AND (column_name IS NULL OR index_type = 'HASH' AND seq_in_index = 1))
		FROM information_schema.tables WHERE %[1]s`, t.where())
	err = forEachRow(ctx, q, query, []any{&l.altered, &l.versioned, &l.rowEnd, &l.indexed}, func() error { return nil })
	return l, err
}

// readShape returns nil if the table cannot be described now.
func (d *logDecoder) readShape(ctx context.Context, name mysqldb.Table, logged *replication.TableMapEvent, began int64) (*logShape, error) {
	columns, err := mysqldb.Describe(ctx, d.source.db, name)
	if err != nil || len(columns) == 0 {
		return nil, err
	}
	layout, err := (&table{Table: name}).layout(ctx, d.source.db)
	if err != nil {
		return nil, err
	}
	shape := &logShape{tableID: logged.TableID, types: slices.Clone(logged.ColumnType), rowEnd: layout.rowEnd}
	if layout.versioned && layout.rowEnd == "" {
		shape.rowEnd = "row_end"
		for _, name := range []string{"row_start", "row_end"} {
			columns = append(columns, mysqldb.Column{Column: wire.Column{Name: name, Kind: wire.Instant, Type: "timestamp(6)"}})
		}
	}
	names := logged.ColumnNameString()
	if len(names) == 0 && began < layout.altered {
		shape.doubtfulThrough = layout.altered
	}
	count := int(logged.ColumnCount)
	if len(names) == 0 && count != len(columns) && count != len(columns)+layout.indexed {
		return shape, nil
	}
	metadata := d.metadataOf(logged)
	placed := make(map[string]*logColumn, len(columns))
	for i, described := range columns {
		c := newLogColumn(described, i)
		if len(names) > 0 {
			c.position = slices.IndexFunc(names, func(name string) bool { return strings.EqualFold(name, c.Name) })
		}
		if c.position < 0 || !metadata.fits(c) {
			if len(names) == 0 {
				return shape, nil
			}
			c.position = -1
		}
		if labels := metadata.labels[c.position]; labels != nil {
			c.useLoggedLabels(labels)
		}
		placed[strings.ToLower(c.Name)] = c
	}
	shape.columns = placed
	return shape, nil
}

// logMetadata is a table map, with as much as binlog_row_metadata adds to it, by position.
type logMetadata struct {
	*replication.TableMapEvent
	unsigned map[int]bool
	charsets map[int]string
	labels   map[int][]string
}

func (d *logDecoder) metadataOf(logged *replication.TableMapEvent) logMetadata {
	m := logMetadata{TableMapEvent: logged, unsigned: logged.UnsignedMap(), charsets: map[int]string{}, labels: map[int][]string{}}
	for _, collations := range []map[int]uint64{logged.CollationMap(), logged.EnumSetCollationMap()} {
		for position, id := range collations {
			m.charsets[position] = d.charsets[id]
		}
	}
	for _, lists := range []map[int][]string{logged.EnumStrValueMap(), logged.SetStrValueMap()} {
		for position, labels := range lists {
			m.labels[position] = labels
		}
	}
	return m
}

// fits reports whether what is logged at a column's position can be read as that column.
func (m logMetadata) fits(c *logColumn) bool {
	if unsigned, logged := m.unsigned[c.position]; logged && integerBits[c.base] > 0 && unsigned != c.unsigned {
		return false
	}
	if charset := m.charsets[c.position]; charset != "" && c.charset != "" && charset != c.charset {
		return false
	}
	typ := m.ColumnType[c.position]
	meta := int(m.ColumnMeta[c.position])
	switch c.base {
	case "enum":
		return m.IsEnumColumn(c.position)
	case "set":
		return m.IsSetColumn(c.position)
	case "char", "binary", "uuid", "inet4", "inet6":
		return typ == gomysql.MYSQL_TYPE_STRING && !m.IsEnumOrSetColumn(c.position)
	case "decimal":
		return typ == gomysql.MYSQL_TYPE_NEWDECIMAL && meta == c.size<<8|c.scale
	case "json": // MariaDB's is text
		return typ == gomysql.MYSQL_TYPE_JSON && c.charset == "" || typ == gomysql.MYSQL_TYPE_BLOB && c.charset != ""
	}
	if formats, ok := temporalTypes[c.base]; ok {
		return typ == formats.current && meta == c.size || typ == formats.old && c.size == 0
	}
	expected, ok := plainTypes[c.base]
	if ok {
		return typ == expected
	}
	if c.Kind == wire.Bytes { // MariaDB logs a vector as VARBINARY
		return typ == gomysql.MYSQL_TYPE_GEOMETRY || typ == gomysql.MYSQL_TYPE_VECTOR || typ == gomysql.MYSQL_TYPE_VARCHAR
	}
	return true // no value of an unknown type is read
}

// temporalTypes gives the type of a column in the log, and that of one made before MySQL 5.6.
var temporalTypes = map[string]struct{ current, old byte }{
	"time":      {current: gomysql.MYSQL_TYPE_TIME2, old: gomysql.MYSQL_TYPE_TIME},
	"datetime":  {current: gomysql.MYSQL_TYPE_DATETIME2, old: gomysql.MYSQL_TYPE_DATETIME},
	"timestamp": {current: gomysql.MYSQL_TYPE_TIMESTAMP2, old: gomysql.MYSQL_TYPE_TIMESTAMP},
}

var plainTypes = map[string]byte{
	"tinyint": gomysql.MYSQL_TYPE_TINY, "smallint": gomysql.MYSQL_TYPE_SHORT, "mediumint": gomysql.MYSQL_TYPE_INT24,
	"int": gomysql.MYSQL_TYPE_LONG, "bigint": gomysql.MYSQL_TYPE_LONGLONG, "bit": gomysql.MYSQL_TYPE_BIT,
	"float": gomysql.MYSQL_TYPE_FLOAT, "double": gomysql.MYSQL_TYPE_DOUBLE,
	"year": gomysql.MYSQL_TYPE_YEAR, "date": gomysql.MYSQL_TYPE_DATE,
	"varchar": gomysql.MYSQL_TYPE_VARCHAR, "varbinary": gomysql.MYSQL_TYPE_VARCHAR,
	"tinytext": gomysql.MYSQL_TYPE_BLOB, "text": gomysql.MYSQL_TYPE_BLOB,
	"mediumtext": gomysql.MYSQL_TYPE_BLOB, "longtext": gomysql.MYSQL_TYPE_BLOB,
	"tinyblob": gomysql.MYSQL_TYPE_BLOB, "blob": gomysql.MYSQL_TYPE_BLOB,
	"mediumblob": gomysql.MYSQL_TYPE_BLOB, "longblob": gomysql.MYSQL_TYPE_BLOB,
}
