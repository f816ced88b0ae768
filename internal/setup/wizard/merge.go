package wizard

import (
	"slices"
	"strconv"

	"github.com/tidings/tidings/internal/config"
)

// merge returns the applied definitions with the changes that a draft has made to their common base. Where both have changed
// one source, entity, target or rule, the applied one stands and overtaken names it.
func merge(base, draft, applied config.Definitions) (merged config.Definitions, overtaken []string) {
	var m merger
	merged = cloned(applied)
	merged.Hub.Source = mergeValue(&m, applied.Hub.Name, base.Hub.Source, draft.Hub.Source, applied.Hub.Source)
	entityName := func(e config.Entity) string { return e.Name }
	merged.Hub.Entities = mergeLists(&m, entityName, base.Hub.Entities, draft.Hub.Entities, merged.Hub.Entities, nil)
	subscriberName := func(s config.Subscriber) string { return s.Name }
	merged.Subscribers = mergeLists(&m, subscriberName, base.Subscribers, draft.Subscribers, merged.Subscribers, m.subscriber)
	return merged, m.overtaken
}

type merger struct{ overtaken []string }

func (m *merger) subscriber(base, draft, applied config.Subscriber) config.Subscriber {
	ruleName := func(r config.Rule) string { return applied.Name + ": " + r.Entity }
	applied.Target = mergeValue(m, applied.Name, base.Target, draft.Target, applied.Target)
	applied.Rules = mergeLists(m, ruleName, base.Rules, draft.Rules, applied.Rules, nil)
	return applied
}

func mergeValue[T any](m *merger, name string, base, draft, applied T) T {
	if config.Same(base, applied) {
		return draft
	}
	if !config.Same(base, draft) && !config.Same(draft, applied) {
		m.overtaken = append(m.overtaken, name)
	}
	return applied
}

// mergeLists merges items by their names. mergeItem, unless it is nil, merges an item that all three lists have.
func mergeLists[T any](m *merger, name func(T) string, base, draft, applied []T, mergeItem func(base, draft, applied T) T) (merged []T) {
	_, inBase := keyed(base, name)
	draftKeys, inDraft := keyed(draft, name)
	keys, inApplied := keyed(applied, name)
	keys = append(keys, slices.DeleteFunc(draftKeys, func(key string) bool { return inApplied[key] != nil })...)
	for _, key := range keys {
		if mergeItem != nil && inBase[key] != nil && inDraft[key] != nil && inApplied[key] != nil {
			merged = append(merged, mergeItem(*inBase[key], *inDraft[key], *inApplied[key]))
			continue
		}
		item := mergeValue(m, key, inBase[key], inDraft[key], inApplied[key])
		if item != nil {
			merged = append(merged, *item)
		}
	}
	return merged
}

// keyed gives each item its name as a key, with a number from the second of that name on.
func keyed[T any](items []T, name func(T) string) (keys []string, byKey map[string]*T) {
	byKey = map[string]*T{}
	for i, item := range items {
		key := name(item)
		for n := 2; byKey[key] != nil; n++ {
			key = name(item) + " #" + strconv.Itoa(n)
		}
		keys = append(keys, key)
		byKey[key] = &items[i]
	}
	return keys, byKey
}
