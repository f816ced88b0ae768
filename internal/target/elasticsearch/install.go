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

// fieldTypes has no entry for JSON, whose mapping follows from the first documents. Every integer is a long,
// since a field cannot be widened with its source.
var fieldTypes = map[wire.Kind]string{
	wire.Bool: "boolean", wire.Int: "long", wire.BigInt: "long", wire.Decimal: "double", wire.Float: "double", wire.Bytes: "binary",
	wire.UUID: "keyword", wire.Time: "keyword", wire.Other: "keyword", wire.Date: "date", wire.Timestamp: "date", wire.Instant: "date",
}

func definitionOf(table target.Table) string {
	return `{"mappings":{` + madeMeta + `,"date_detection":false,"properties":` + string(encode(fieldsOf(table))) + `}}`
}

func fieldsOf(table target.Table) map[string]jsontext.Value {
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
	return fields
}

// putRequest is a PUT that makes an index, or adds to its mapping.
type putRequest struct{ index, path, body string }

func (t *Target) missing(ctx context.Context, create []target.Table) ([]putRequest, error) {
	var missing []putRequest
	_, err := t.send(ctx, http.MethodHead, indexPath(ledgerIndex), nil)
	if failureOf(err).Status == http.StatusNotFound {
		missing = append(missing, putRequest{index: ledgerIndex, path: indexPath(ledgerIndex), body: ledgerDefinition})
	} else if err != nil {
		return nil, err
	}
	for _, table := range create {
		if err := checkName(table.Name); err != nil {
			return nil, err
		}
		fields, err := t.newFields(ctx, table)
		switch {
		case failureOf(err).Status == http.StatusNotFound:
			missing = append(missing, putRequest{index: table.Name, path: indexPath(table.Name), body: definitionOf(table)})
		case err != nil:
			return nil, err
		case fields != "":
			missing = append(missing, putRequest{index: table.Name, path: indexPath(table.Name) + "/_mapping", body: fields})
		}
	}
	return missing, nil
}

// Plan returns requests as the consoles of Kibana and OpenSearch Dashboards take them.
func (t *Target) Plan(ctx context.Context, create []target.Table) ([]string, error) {
	missing, err := t.missing(ctx, create)
	var requests []string
	for _, r := range missing {
		requests = append(requests, "PUT "+r.path+"\n"+r.body)
	}
	return requests, t.wrapErr(err)
}

// Install makes the ledger's index and those of the tables. An index that it has made gets the fields that it lacks.
func (t *Target) Install(ctx context.Context, create []target.Table) error {
	missing, err := t.missing(ctx, create)
	if err != nil {
		return t.wrapErr(err)
	}
	for _, r := range missing {
		_, err := call[struct{}](ctx, t, http.MethodPut, r.path, []byte(r.body))
		if f := failureOf(err); err != nil && f.Type != indexExists {
			return t.wrapErr(fmt.Errorf("defining the index %s: %w: %s", r.index, err, f.Reason))
		}
	}
	return nil
}
