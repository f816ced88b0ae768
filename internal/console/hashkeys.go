package console

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/subscriber/rule"
	"github.com/tidings/tidings/internal/subscriber/rule/formula"
)

// hashKeys replaces the secret key of each hmac() call in one subscriber's rules with a placeholder, and puts the keys
// back after an edit. The zero value is ready to use.
type hashKeys struct {
	keys      []string
	originals map[string]string // from each expression with placeholders to its original text
}

func placeholder(i int) string { return fmt.Sprintf("%s%d}", rule.KeyVariable, i+1) }

// rewritten returns a copy of a rule with each expression passed through a function.
func rewritten(r config.Rule, rewrite func(string) string) config.Rule {
	r.Each = rewrite(r.Each)
	r.Where = rewrite(r.Where)
	r.Columns = slices.Clone(r.Columns)
	r.Deleted = slices.Clone(r.Deleted)
	for _, columns := range [][]config.Column{r.Columns, r.Deleted} {
		for i := range columns {
			columns[i].Value = rewrite(columns[i].Value)
		}
	}
	return r
}

// hide returns a copy of a rule with a placeholder for each key.
func (h *hashKeys) hide(r config.Rule) config.Rule {
	if h.originals == nil {
		h.originals = map[string]string{}
	}
	return rewritten(r, func(source string) string {
		hidden := formula.ReplaceKeys(source, func(key string) string {
			if !slices.Contains(h.keys, key) {
				h.keys = append(h.keys, key)
			}
			return placeholder(slices.Index(h.keys, key))
		})
		if hidden != source {
			h.originals[hidden] = source
		}
		return hidden
	})
}

// literalEscaper escapes text for use inside a string literal of an expression.
var literalEscaper = strings.NewReplacer(`\`, `\x5c`, `"`, `\x22`, `'`, `\x27`, "`", `\x60`, "\n", `\n`, "\r", `\r`)

// restore fills in a placeholder only where it is the key of hmac, so no rule can print a key.
func (h *hashKeys) restore(r config.Rule) config.Rule {
	return rewritten(r, func(source string) string {
		if original, unchanged := h.originals[source]; unchanged {
			return original
		}
		if !strings.Contains(source, rule.KeyVariable) {
			return source
		}
		return formula.ReplaceKeys(source, func(key string) string {
			if key == source { // ReplaceKeys passes the whole expression if it does not parse
				return source
			}
			for i, known := range h.keys {
				if key == placeholder(i) {
					return literalEscaper.Replace(known)
				}
			}
			return literalEscaper.Replace(key)
		})
	})
}

// scrub replaces the keys in an error message, which may quote an expression.
func (h *hashKeys) scrub(text string) string {
	for i, key := range h.keys {
		if key != "" {
			text = strings.NewReplacer(key, placeholder(i), literalEscaper.Replace(key), placeholder(i)).Replace(text)
		}
	}
	return text
}
