package elasticsearch

import (
	"context"
	"maps"
	"net/http"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/tidings/tidings/internal/target"
)

// madeMeta marks the mapping of an index that Install made. Only such a mapping gains fields.
const madeMeta = `"_meta":{"made_by":"tidings"}`

// mapping is that of an index, or of one of its fields.
type mapping struct {
	Meta       map[string]jsontext.Value `json:"_meta"`
	Properties map[string]mapping        `json:"properties"`
}

// has follows the dots in a name, which the cluster takes for objects.
func (m mapping) has(field string) bool {
	if _, found := m.Properties[field]; found {
		return true
	}
	object, rest, dotted := strings.Cut(field, ".")
	return dotted && m.Properties[object].has(rest)
}

// newFields returns the body of a request that maps the fields which an existing index lacks, or "" if none is due.
func (t *Target) newFields(ctx context.Context, table target.Table) (string, error) {
	definitions, err := call[map[string]struct {
		Mappings mapping `json:"mappings"`
	}](ctx, t, http.MethodGet, indexPath(table.Name)+"?filter_path=*.mappings", nil)
	if err != nil {
		return "", err
	}
	present := definitions[table.Name].Mappings // an alias answers under another name, and is its owner's
	fields := fieldsOf(table)
	maps.DeleteFunc(fields, func(name string, _ jsontext.Value) bool { return present.has(name) })
	if string(present.Meta["made_by"]) != `"tidings"` || len(fields) == 0 {
		return "", nil
	}
	return `{"properties":` + string(encode(fields)) + `}`, nil
}
