package postgres

import (
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/source"
)

// modifierOffset is what the server adds to the length of a text or the precision of a number.
const modifierOffset = 4

// checkBounds returns a BrokenError if a result's columns have lost the bounds of the published ones. An entity that evolves
// then waits for its next shape, since targets would refuse a wider value under this one.
func checkBounds(fields []pgconn.FieldDescription, published []wire.Column) error {
	for i, c := range published {
		if i < len(fields) && !keepsBound(c.Type, fields[i]) {
			return source.Broken("column %s is no longer of type %s; the hub is about to publish the new shape", c.Name, c.Type)
		}
	}
	return nil
}

func keepsBound(published string, field pgconn.FieldDescription) bool {
	modifier := field.TypeModifier - modifierOffset
	base, _, bounded := strings.Cut(published, "(")
	switch {
	case published == "smallint":
		return field.DataTypeOID == pgtype.Int2OID
	case published == "real":
		return field.DataTypeOID == pgtype.Float4OID
	case !bounded, strings.HasSuffix(published, "]"):
		return true
	case base == "character varying", base == "character":
		return published == fmt.Sprintf("%s(%d)", base, modifier)
	case base == "numeric": // the scale is a signed number of 11 bits
		return published == fmt.Sprintf("numeric(%d,%d)", modifier>>16, modifier<<21>>21)
	case base == "timestamp", base == "time":
		return strings.HasPrefix(published, fmt.Sprintf("%s(%d)", base, field.TypeModifier))
	}
	return true
}
