package mysql

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/db/mysqldb"
	"github.com/tidings/tidings/internal/source"
)

// Keys pages in the order of an index on the key. The condition is expanded to a > 1 OR a = 1 AND b > 2, since neither
// MySQL nor MariaDB uses an index range for (a, b) > (1, 2).
func (sn *snapshot) Keys(ctx context.Context, e source.Entity, after wire.Key, limit int) ([]wire.Key, error) {
	verified, err := sn.verifiedTable(ctx, e)
	if err != nil {
		return nil, err
	}
	where := joinEach(verified.key, " AND ", func(c mysqldb.Column) string { return quoted(c) + " IS NOT NULL" })
	if len(after) == len(verified.key) {
		var alternatives []string
		var equal string
		for i, c := range verified.key {
			alternatives = append(alternatives, equal+follows(c, after[i]))
			equal += quoted(c) + " = " + constant(c, after[i]) + " AND "
		}
		where += " AND (" + strings.Join(alternatives, " OR ") + ")"
	}
	order := joinEach(verified.key, ", ", sortedBy)
	rest := fmt.Sprintf("FROM %s WHERE %s GROUP BY %s ORDER BY %[3]s LIMIT %d", verified.keySource, where, order, limit)
	keys, err := selectKeys(ctx, sn.tx, verified.key, rest)
	return keys, classifyError(err)
}

var member = regexp.MustCompile(`'((?:[^']|'')*)'`)

// members returns the values that an ENUM or SET allows, or nil if the catalog may have garbled them.
func members(c mysqldb.Column) (names []string) {
	if strings.ContainsAny(c.Type, `?\`) {
		return nil
	}
	for _, m := range member.FindAllStringSubmatch(c.Type, -1) {
		names = append(names, strings.ReplaceAll(m[1], "''", "'"))
	}
	return names
}

// sortedBy returns the ORDER BY expression for a key column.
func sortedBy(c mysqldb.Column) string {
	if base := mysqldb.BaseType(c.Type); (base == "enum" || base == "set") && members(c) == nil {
		return "CONCAT(" + quoted(c) + ")"
	}
	return quoted(c)
}

// follows returns a condition for the values that sortedBy puts after text. ENUM and SET sort by position but compare as text.
func follows(c mysqldb.Column, text string) string {
	names := members(c)
	switch {
	case names == nil:
		return sortedBy(c) + " > " + constant(c, text)
	case mysqldb.BaseType(c.Type) == "enum":
		later := []string{"NULL"}
		for i := slices.Index(names, text) + 1; i < len(names); i++ {
			later = append(later, strconv.Itoa(i+1))
		}
		return quoted(c) + " IN (" + strings.Join(later, ",") + ")"
	}
	var bits uint64
	for name := range strings.SplitSeq(text, ",") {
		if i := slices.Index(names, name); i >= 0 {
			bits |= 1 << i
		}
	}
	return fmt.Sprintf("CAST(%s AS UNSIGNED) > %d", quoted(c), bits)
}
