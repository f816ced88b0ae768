package wire

import (
	"slices"
	"strings"
)

// Topics names a hub's MQTT topics.
type Topics struct {
	Prefix string `json:"prefix"`
	Hub    string `json:"hub"`

	// Sealed says that messages are encrypted, and that their topics stop at the scope's first level.
	Sealed bool `json:"sealed,omitzero"`
}

// Messages returns the topic of an entity's messages in a scope.
func (t Topics) Messages(entity string, scope Scope) string {
	if t.Sealed {
		first, _, _ := strings.Cut(string(scope), "/")
		scope = Scope(first)
	}
	return t.under(entity, scope)
}

// Filter returns the narrowest filter that matches an entity's messages at and below a scope. Sealed,
// it also matches those of the scopes that share the first level. The entity "+" stands for any.
func (t Topics) Filter(entity string, scope Scope) string {
	if t.Sealed && scope != "" {
		return t.Messages(entity, scope)
	}
	return t.under(entity, scope) + "/#"
}

// Filters returns Filter and, for a shared entity, the exact topics of the scopes above.
func (t Topics) Filters(entity string, scope Scope, shared bool) []string {
	var filters []string
	if shared {
		for _, ancestor := range scope.Ancestors() {
			filters = append(filters, t.Messages(entity, ancestor))
		}
	}
	return slices.Compact(append(filters, t.Filter(entity, scope)))
}

// Marker returns the topic of a scope's retained marker. It has every level, sealed or not.
func (t Topics) Marker(scope Scope) string { return t.under("_tidings/"+t.Hub+"/marker", scope) }

// MarkerFilter returns the filter that matches the markers at and below a scope.
func (t Topics) MarkerFilter(scope Scope) string { return t.Marker(scope) + "/#" }

func (t Topics) under(root string, scope Scope) string {
	if scope == "" {
		return t.Prefix + root
	}
	return t.Prefix + root + "/" + string(scope)
}
