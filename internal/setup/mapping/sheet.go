package mapping

import (
	"slices"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/subscriber/rule"
)

// SpellOut lists the columns of each rule that copies all of them, so that a sheet has a line for each.
func SpellOut(rules []config.Rule, schemas map[string]wire.Schema) []config.Rule {
	rules = slices.Clone(rules)
	for i, r := range rules {
		if len(r.Columns) == 0 {
			rules[i].Columns = copies(schemas[r.Entity])
		}
	}
	return rules
}

// Fold undoes SpellOut for the rules that come back with those lines unchanged, so that they still follow their entities.
func Fold(rules, saved []config.Rule, schemas map[string]wire.Schema) []config.Rule {
	copiesAll := map[[2]string]bool{}
	for _, r := range saved {
		if len(r.Columns) == 0 {
			copiesAll[[2]string{r.Entity, rule.TableName(r)}] = true
		}
	}
	rules = slices.Clone(rules)
	for i, r := range rules {
		if copiesAll[[2]string{r.Entity, rule.TableName(r)}] && slices.Equal(r.Columns, copies(schemas[r.Entity])) {
			rules[i].Columns = nil
		}
	}
	return rules
}

func copies(schema wire.Schema) (columns []config.Column) {
	for _, c := range schema.Columns {
		columns = append(columns, config.Column{Name: c.Name, Value: c.Name})
	}
	return columns
}
