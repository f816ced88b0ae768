package writer

import (
	"fmt"
	"hash/fnv"
	"slices"
)

// sortEntities orders the entities by their tables' foreign keys, parents first, so that a load seldom
// violates one. A cycle is broken at an arbitrary point.
func (p *plan) sortEntities() {
	p.findParents()
	var ordered []string
	visited := map[string]bool{}
	var visit func(entities []string)
	visit = func(entities []string) {
		for _, entity := range entities {
			if visited[entity] {
				continue
			}
			visited[entity] = true
			visit(p.parents[entity])
			ordered = append(ordered, entity)
		}
	}
	visit(p.entities)
	p.entities = ordered
}

func (p *plan) findParents() {
	fillers := map[string][]string{} // the entities, by table
	for _, entity := range p.entities {
		for _, r := range p.rules[entity] {
			fillers[r.table.Name] = append(fillers[r.table.Name], entity)
		}
	}
	p.parents = map[string][]string{}
	for _, entity := range p.entities {
		for _, r := range p.rules[entity] {
			for _, key := range r.table.ForeignKeys {
				p.addParents(entity, fillers[key.Parent])
			}
		}
	}
}

func (p *plan) addParents(entity string, parents []string) {
	for _, parent := range parents {
		if parent != entity && !slices.Contains(p.parents[entity], parent) {
			p.parents[entity] = append(p.parents[entity], parent)
		}
	}
}

// orderID returns a hash of the entities' order.
func orderID(entities []string) uint32 {
	id := fnv.New32a()
	_, _ = fmt.Fprintf(id, "%q", entities)
	return id.Sum32()
}
