package console

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/source"
)

const entityExample = `table: student
# key: [school_id, student_no]
# scope: [city_id, district_id]
# exclude: [password_hash]
# evolve: true
`

const subscriberExample = `target: postgres://user:password@host/database
# scope: 5101/07
rules:
  - entity: %s
    create: true
    # table: another_name
    # columns:
%s`

// exampleColumns is how many columns an example lists.
const exampleColumns = 8

// example returns the text that the editor starts with for a new entity or subscriber. A subscriber's uses the hub's first table.
func (req *request) example(kind string) string {
	if kind == config.EntityItem {
		return entityExample
	}
	feed := ""
	if req.current.Hub == nil {
		feed = "feed: https://hub.example:8480\ntoken: \n"
	}
	schema := wire.Schema{Entity: "student", Key: []string{"id"}, Columns: []wire.Column{{Name: "id"}, {Name: "phone", Kind: wire.Text}}}
	entities := req.current.Revision.Entities
	if i := slices.IndexFunc(entities, func(e source.Entity) bool { return !e.Events }); i >= 0 {
		schema = entities[i].Schema
	}
	return feed + fmt.Sprintf(subscriberExample, schema.Entity, exampleMapping(schema))
}

// exampleMapping returns commented lines that copy some columns, and mask the first text outside the key.
func exampleMapping(schema wire.Schema) string {
	var lines strings.Builder
	masked := false
	columns, _ := firstRows(schema.Columns, exampleColumns)
	for _, c := range columns {
		name, value := c.Name, c.Name
		switch {
		case !isPlainName(c.Name):
			name = strconv.Quote(c.Name)
			value = name
		case !masked && c.Kind == wire.Text && !slices.Contains(schema.Key, c.Name):
			value = "mask(" + c.Name + ", 3, 4)"
			masked = true
		}
		lines.WriteString("    #   " + name + ": " + value + "\n")
	}
	return lines.String()
}

func isPlainName(name string) bool { return config.IsName(name) && !strings.ContainsAny(name, ".-") }
