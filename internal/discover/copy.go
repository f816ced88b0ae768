package discover

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/tidings/tidings/internal/source"
)

// copyAffix matches what people and migrations add to the name of a table's copy.
var copyAffix = regexp.MustCompile(`^(new|old|tmp|temp|copy|bak|backup|next|v|[\d_-])*$`)

// IsCopyName reports whether a table's name suggests a copy of another: staff_old or bak_staff_2025 for staff.
// Both are written as in SQL. Their schemas are ignored.
func IsCopyName(table, original string) bool {
	bare := func(name string) string { return strings.ToLower(bareName(source.Table{Name: name})) }
	prefix, suffix, found := strings.Cut(bare(table), bare(original))
	return found && prefix+suffix != "" && copyAffix.MatchString(prefix) && copyAffix.MatchString(suffix)
}

// copyReason says why a table is not taken if its name suggests a copy of an excluded one, and otherwise returns "".
func copyReason(t source.Table, excluded []source.Table) string {
	for _, other := range excluded {
		if other.Schema == t.Schema && IsCopyName(t.Name, other.Name) {
			return fmt.Sprintf("it may be a copy of the excluded table %s; exclude it too, or give it an entity", other.Name)
		}
	}
	return ""
}
