package console

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/subscriber/rule"
	"github.com/tidings/tidings/internal/subscriber/rule/formula"
)

// hashKeys takes the keys of hmac out of one subscriber's rules, and puts them back after an edit. The
// zero value is ready.
type hashKeys struct {
	keys    []string
	spelled map[string]string // each hidden expression as it was
}

func placeholder(i int) string { return fmt.Sprintf("%s%d}", rule.KeyVariable, i+1) }

// rewritten returns a copy of a rule with each expression passed through a function.
func rewritten(r config.Rule, rewrite func(string) string) config.Rule {
	r.Each, r.Where, r.Columns, r.Deleted = rewrite(r.Each), rewrite(r.Where), slices.Clone(r.Columns), slices.Clone(r.Deleted)
	for _, columns := range [][]config.Column{r.Columns, r.Deleted} {
		for i := range columns {
			columns[i].Value = rewrite(columns[i].Value)
		}
	}
	return r
}

func (h *hashKeys) hide(r config.Rule) config.Rule {
	if h.spelled == nil {
		h.spelled = map[string]string{}
	}
	return rewritten(r, func(source string) string {
		hidden := formula.ReplaceKeys(source, func(key string) string {
			if !slices.Contains(h.keys, key) {
				h.keys = append(h.keys, key)
			}
			return placeholder(slices.Index(h.keys, key))
		})
		if hidden != source {
			h.spelled[hidden] = source
		}
		return hidden
	})
}

var inLiteral = strings.NewReplacer(`\`, `\x5c`, `"`, `\x22`, `'`, `\x27`, "`", `\x60`, "\n", `\n`, "\r", `\r`)

// restore fills in a placeholder only where it is the key of hmac, so no rule can print a key.
func (h *hashKeys) restore(r config.Rule) config.Rule {
	return rewritten(r, func(source string) string {
		if original, unchanged := h.spelled[source]; unchanged {
			return original
		}
		if !strings.Contains(source, rule.KeyVariable) {
			return source
		}
		return formula.ReplaceKeys(source, func(key string) string {
			if key == source { // it does not parse
				return source
			}
			for i, known := range h.keys {
				if key == placeholder(i) {
					return inLiteral.Replace(known)
				}
			}
			return inLiteral.Replace(key)
		})
	})
}

// scrub takes the keys out of an error's words, which may quote an expression.
func (h *hashKeys) scrub(text string) string {
	for i, key := range h.keys {
		if key != "" {
			text = strings.NewReplacer(key, placeholder(i), inLiteral.Replace(key), placeholder(i)).Replace(text)
		}
	}
	return text
}
