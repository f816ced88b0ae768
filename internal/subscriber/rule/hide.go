package rule

import (
	"fmt"
	"slices"

	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/subscriber/rule/formula"
)

// KeyVariable starts the placeholders that a KeyHider writes: ${HASH_KEY_1}, ${HASH_KEY_2} and so on.
const KeyVariable = "${HASH_KEY_"

// KeyHider takes the keys of hmac out of rules that are to be shown. Equal keys get the same
// placeholder, so that the rules work again once the variables are set. The zero value is ready.
type KeyHider struct{ keys []string }

// Hide returns a copy of the rule without its keys.
func (h *KeyHider) Hide(def config.Rule) config.Rule {
	def.Each = formula.ReplaceKeys(def.Each, h.placeholder)
	def.Where = formula.ReplaceKeys(def.Where, h.placeholder)
	def.Columns = slices.Clone(def.Columns)
	def.Deleted = slices.Clone(def.Deleted)
	for _, columns := range [][]config.Column{def.Columns, def.Deleted} {
		for i := range columns {
			columns[i].Value = formula.ReplaceKeys(columns[i].Value, h.placeholder)
		}
	}
	return def
}

func (h *KeyHider) placeholder(key string) string {
	if !slices.Contains(h.keys, key) {
		h.keys = append(h.keys, key)
	}
	return fmt.Sprintf("%s%d}", KeyVariable, slices.Index(h.keys, key)+1)
}
