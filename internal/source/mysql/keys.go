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

// Keys pages in the order of an index on the key. The condition is spelled out, since neither
// server makes a range of (a, b) > (1, 2).
func (sn *snapshot) Keys(ctx context.Context, e source.Entity, after wire.Key, limit int) ([]wire.Key, error) {
	sh, err := sn.shape(ctx, e)
	if err != nil {
		return nil, err
	}
	where := list(sh.key, " AND ", func(c mysqldb.Column) string { return quoted(c) + " IS NOT NULL" })
	if len(after) == len(sh.key) {
		var alternatives []string
		var equal string
		for i, c := range sh.key {
			alternatives = append(alternatives, equal+follows(c, after[i]))
			equal += quoted(c) + " = " + constant(c, after[i]) + " AND "
		}
		where += " AND (" + strings.Join(alternatives, " OR ") + ")"
	}
	order := list(sh.key, ", ", sortedBy)
	keys, err := selectKeys(ctx, sn.tx, sh.key, fmt.Sprintf("FROM %s WHERE %s GROUP BY %s ORDER BY %[3]s LIMIT %d", sh.keysIn, where, order, limit))
	return keys, blame(err)
}

var member = regexp.MustCompile(`'((?:[^']|'')*)'`)

// members returns those of an ENUM or SET, unless the catalog may have garbled them.
func members(c mysqldb.Column) (names []string) {
	if strings.ContainsAny(c.Type, `?\`) {
		return nil
	}
	for _, m := range member.FindAllStringSubmatch(c.Type, -1) {
		names = append(names, strings.ReplaceAll(m[1], "''", "'"))
	}
	return names
}

func sortedBy(c mysqldb.Column) string {
	if base := mysqldb.BaseType(c.Type); (base == "enum" || base == "set") && members(c) == nil {
		return "CONCAT(" + quoted(c) + ")"
	}
	return quoted(c)
}

// follows selects what sortedBy puts after a value. ENUM and SET sort by position but compare as text.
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
