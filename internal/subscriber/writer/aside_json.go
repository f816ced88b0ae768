package writer

import (
	"maps"
	"slices"
	"time"

	"github.com/go-json-experiment/json"
)

// asides has the progress of each entity that is set aside. Hundreds may load together, and every step writes the
// checkpoint, so its JSON has each progress once, with the entities that share it.
type asides map[string]Aside

type asideGroup struct {
	Aside    `json:",inline"`
	Entities []string `json:"entities"`
}

func (all asides) MarshalJSON() ([]byte, error) {
	var groups []asideGroup
	index := map[Aside]int{}
	for _, entity := range slices.Sorted(maps.Keys(all)) {
		a := all[entity]
		if a.Reason == "" { // only a stall's time is shown
			a.Since = time.Time{}
		}
		if _, known := index[a]; !known {
			index[a] = len(groups)
			groups = append(groups, asideGroup{Aside: a})
		}
		group := &groups[index[a]]
		group.Entities = append(group.Entities, entity)
	}
	return json.Marshal(groups)
}

func (all *asides) UnmarshalJSON(text []byte) error {
	var groups []asideGroup
	if err := json.Unmarshal(text, &groups); err != nil {
		return err
	}
	*all = asides{}
	for _, group := range groups {
		for _, entity := range group.Entities {
			(*all)[entity] = group.Aside
		}
	}
	return nil
}
