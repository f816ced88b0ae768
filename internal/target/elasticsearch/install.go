package elasticsearch

import (
	"context"
	"fmt"
	"net/http"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/target"
)

// ledgerDefinition indexes only what paging needs.
const ledgerDefinition = `{"settings":{"number_of_shards":1,"auto_expand_replicas":"0-1","translog.durability":"request"},` +
	`"mappings":{"dynamic":false,"properties":{"book":{"type":"keyword","doc_values":false}}}}`

// fieldTypes has no entry for JSON, whose mapping follows from the first documents.
var fieldTypes = map[wire.Kind]string{
	wire.Bool: "boolean", wire.Int: "integer", wire.BigInt: "long", wire.Decimal: "double", wire.Float: "double", wire.Bytes: "binary",
	wire.UUID: "keyword", wire.Time: "keyword", wire.Other: "keyword", wire.Date: "date", wire.Timestamp: "date", wire.Instant: "date",
}

func definitionOf(table target.Table) string {
	fields := map[string]jsontext.Value{}
	for _, c := range table.Columns {
		if c.Kind == wire.Array {
			c.Kind = c.Element
		}
		switch name := fieldTypes[c.Kind]; {
		case c.Kind == wire.Text:
			fields[c.Name] = jsontext.Value(`{"type":"text","fields":{"keyword":{"type":"keyword","ignore_above":256}}}`)
		case c.Kind == wire.BigInt && strings.Contains(c.Type, "unsigned"):
			fields[c.Name] = jsontext.Value(`{"type":"unsigned_long"}`)
		case name != "":
			fields[c.Name] = jsontext.Value(`{"type":"` + name + `"}`)
		}
	}
	return `{"mappings":{"date_detection":false,"properties":` + string(encode(fields)) + `}}`
}

type index struct{ name, definition string }

func (t *Target) missing(ctx context.Context, create []target.Table) ([]index, error) {
	wanted := []index{{name: ledgerIndex, definition: ledgerDefinition}}
	for _, table := range create {
		if err := checkName(table.Name); err != nil {
			return nil, err
		}
		wanted = append(wanted, index{name: table.Name, definition: definitionOf(table)})
	}
	var missing []index
	for _, i := range wanted {
		_, err := t.send(ctx, http.MethodHead, indexPath(i.name), nil)
		if failureOf(err).Status == http.StatusNotFound {
			missing = append(missing, i)
		} else if err != nil {
			return nil, err
		}
	}
	return missing, nil
}

// Plan returns requests as the consoles of Kibana and OpenSearch Dashboards take them.
func (t *Target) Plan(ctx context.Context, create []target.Table) ([]string, error) {
	missing, err := t.missing(ctx, create)
	var requests []string
	for _, i := range missing {
		requests = append(requests, "PUT "+indexPath(i.name)+"\n"+i.definition)
	}
	return requests, t.wrapErr(err)
}

// Install makes the ledger's index and those of the tables.
func (t *Target) Install(ctx context.Context, create []target.Table) error {
	missing, err := t.missing(ctx, create)
	if err != nil {
		return t.wrapErr(err)
	}
	for _, i := range missing {
		_, err := call[struct{}](ctx, t, http.MethodPut, indexPath(i.name), []byte(i.definition))
		if f := failureOf(err); err != nil && f.Type != indexExists {
			return t.wrapErr(fmt.Errorf("creating the index %s: %w: %s", i.name, err, f.Reason))
		}
	}
	return nil
}
