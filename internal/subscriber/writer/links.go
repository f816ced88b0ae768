package writer

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/target"
	"github.com/tidings/tidings/internal/target/sqltarget"
)

// linkNamespace has a link for each parent row that concerns a parked record. Links tell at once that an awaited parent
// has come, and bring the parts of a cycle into one step, however many other records are parked.
const linkNamespace = "links"

// A retry follows the links from its records to this depth, and until it has this many records.
const (
	maxLinkDepth     = 1000
	maxLinkedRecords = 20_000
)

// link is the ledger's entry for a parent row, under its linkID.
type link struct {
	Waiting int    `json:"waiting,omitzero"` // how many parked records refer to the row
	First   string `json:"first,omitzero"`   // the lowest key that one of them had in the list of conflicts
	Parked  string `json:"parked,omitzero"`  // the key, in the list of conflicts, of the record that writes or removes the row
}

// parkedLinks are the ids of the links that a parked record has a part in.
type parkedLinks struct {
	Awaits []string `json:"awaits,omitempty"`
	Holds  []string `json:"holds,omitempty"`
}

// parentKey is a key of one of the plan's tables that a foreign key of another, or of the same, refers to.
type parentKey struct {
	table   *table
	columns []string
}

func (p *plan) parentKeys() (keys []parentKey) {
	byName := map[string]*table{}
	for _, t := range p.tables {
		byName[t.Name] = t
	}
	for _, t := range p.tables {
		for _, f := range t.ForeignKeys {
			parent := byName[f.Parent]
			if parent != nil && !slices.ContainsFunc(keys, func(k parentKey) bool { return k.is(f.Parent, f.To) }) {
				keys = append(keys, parentKey{table: parent, columns: f.To})
			}
		}
	}
	return keys
}

func (k parentKey) is(table string, columns []string) bool {
	return k.table.Name == table && slices.Equal(k.columns, columns)
}

// linkID returns the id of the row that has these values in the named columns, or "" if they lack a part of the key.
func (k parentKey) linkID(columns []string, values wire.Key) string {
	sum := sha256.New()
	_, _ = fmt.Fprintf(sum, "%q", k.table.Name)
	for _, name := range k.columns {
		given := slices.Index(columns, name)
		described := wire.Schema{Columns: k.table.Columns}.Index(name)
		if given < 0 || given >= len(values) || described < 0 {
			return ""
		}
		text := sqltarget.CanonicalKey(k.table.Columns[described], values[given])
		if slices.Contains(k.table.Folded, name) {
			text = strings.ToLower(strings.TrimRight(text, " "))
		}
		_, _ = fmt.Fprintf(sum, "%q%q", name, text)
	}
	return base64.RawStdEncoding.EncodeToString(sum.Sum(nil)[:12])
}

// awaitedRows returns the link ids of the rows that a refused record refers to.
func (rec *record) awaitedRows(keys []parentKey) (ids []string) {
	for _, ref := range rec.references {
		for _, k := range keys {
			if k.is(ref.Table, ref.Columns) {
				ids = append(ids, k.linkID(ref.Columns, ref.Key))
			}
		}
	}
	return distinctIDs(ids)
}

// parentRows returns the link ids of the rows that a record writes or removes.
func (rec *record) parentRows(keys []parentKey) (ids []string) {
	for _, k := range keys {
		for _, r := range rec.rows {
			if r.table == k.table {
				ids = append(ids, k.linkID(sqltarget.Names(r.rule.Columns), sqltarget.KeyOf(r.values)))
			}
		}
		for _, o := range rec.stored.ownedRows {
			if o.table != k.table.id || slices.ContainsFunc(rec.rows, func(r row) bool { return r.ref == o }) {
				continue
			}
			key, _ := wire.ParseKey(rec.rowKeyText(o))
			ids = append(ids, k.linkID(k.table.key, key))
		}
	}
	return distinctIDs(ids)
}

func distinctIDs(ids []string) []string {
	slices.Sort(ids)
	return slices.DeleteFunc(slices.Compact(ids), func(id string) bool { return id == "" })
}

func (rec *record) parkedKey() string { return rec.entity + rec.keyText }

func (rec *record) inConflict() bool {
	return rec.refusal != nil && rec.refusal.Conflict && !rec.expired()
}

// readEntries decodes a namespace's entries under these keys. An absent entry gives the zero value.
func readEntries[T link | parkedEntry](ctx context.Context, tx target.Tx, namespace string, keys []string) (map[string]T, error) {
	if len(keys) == 0 {
		return map[string]T{}, nil
	}
	entries, err := tx.LedgerEntries(ctx, namespace, keys)
	if err != nil {
		return nil, err
	}
	decoded := make(map[string]T, len(keys))
	for i, entry := range entries {
		var value T
		if entry != nil && json.Unmarshal(entry, &value) != nil {
			return nil, errDamaged
		}
		decoded[keys[i]] = value
	}
	return decoded, nil
}

// updateLinks brings the links in line with the records' outcomes, and notes whether an awaited row has come.
func (st *step) updateLinks(ctx context.Context, tx target.Tx, list []*record) error {
	if st.state.Conflicts == 0 && !slices.ContainsFunc(list, (*record).inConflict) {
		return nil
	}
	keys := st.plan.parentKeys()
	var wereParked, ids, arrived []string
	for _, rec := range list {
		if rec.stored.parkedIn == conflictList {
			wereParked = append(wereParked, rec.parkedKey())
		}
		rows := rec.parentRows(keys)
		if rec.inConflict() {
			rec.links = parkedLinks{Awaits: rec.awaitedRows(keys), Holds: rows}
		}
		// A parent that is parked in its turn may be the last part of a cycle.
		if rec.refusal == nil || len(rec.links.Awaits) > 0 && rec.parkedSince.IsZero() {
			arrived = append(arrived, rows...)
		}
		ids = append(append(ids, rec.links.Awaits...), rec.links.Holds...)
	}
	before, err := readEntries[parkedEntry](ctx, tx, conflictList.String(), wereParked)
	if err != nil {
		return err
	}
	for _, p := range before {
		ids = append(append(ids, p.Links.Awaits...), p.Links.Holds...)
	}
	stored, err := readEntries[link](ctx, tx, linkNamespace, distinctIDs(append(ids, arrived...)))
	if err != nil {
		return err
	}
	links := linkSet(maps.Clone(stored))
	for key, p := range before {
		links.remove(key, p.Links)
	}
	for _, id := range arrived {
		st.firstAwakened = lowerKey(st.firstAwakened, links[id].First)
	}
	for _, rec := range list {
		links.add(rec.parkedKey(), rec.links)
	}
	return st.saveLinks(stored, links)
}

// lowerKey returns the lower of two keys, where "" stands for none.
func lowerKey(a, b string) string {
	if a == "" || b == "" {
		return a + b
	}
	return min(a, b)
}

// linkSet holds links by id.
type linkSet map[string]link

func (set linkSet) add(parkedKey string, links parkedLinks) {
	for _, id := range links.Awaits {
		l := set[id]
		l.Waiting++
		l.First = lowerKey(l.First, parkedKey)
		set[id] = l
	}
	for _, id := range links.Holds {
		l := set[id]
		l.Parked = parkedKey
		set[id] = l
	}
}

func (set linkSet) remove(parkedKey string, links parkedLinks) {
	for _, id := range links.Awaits {
		l := set[id]
		l.Waiting--
		if l.Waiting <= 0 {
			l = link{Parked: l.Parked}
		}
		set[id] = l
	}
	for _, id := range links.Holds {
		if l := set[id]; l.Parked == parkedKey {
			l.Parked = ""
			set[id] = l
		}
	}
}

// saveLinks queues the ledger entries of the links that have changed.
func (st *step) saveLinks(stored, links linkSet) error {
	for id, l := range links {
		if l == stored[id] {
			continue
		}
		entry := target.LedgerEntry{Namespace: linkNamespace, Key: id}
		if l != (link{}) {
			var err error
			entry.Value, err = json.Marshal(l)
			if err != nil {
				return err
			}
		}
		st.ledgerEntries = append(st.ledgerEntries, entry)
	}
	return nil
}

// addParkedParents adds the parked records whose rows the step's retried records refer to, and so on from those.
func (st *step) addParkedParents(ctx context.Context, tx target.Tx) error {
	known := len(st.records.list)
	followed := map[string]bool{}
	for start, depth := 0, 0; start < len(st.records.list) && start < maxLinkedRecords && depth < maxLinkDepth; depth++ {
		var ids, keys []string
		for _, rec := range st.records.list[start:] {
			for _, id := range rec.awaited {
				if !followed[id] {
					followed[id] = true
					ids = append(ids, id)
				}
			}
		}
		start = len(st.records.list)
		links, err := readEntries[link](ctx, tx, linkNamespace, ids)
		if err != nil {
			return err
		}
		for _, id := range ids {
			keys = append(keys, links[id].Parked)
		}
		keys = distinctIDs(keys)
		parents, err := readEntries[parkedEntry](ctx, tx, conflictList.String(), keys)
		if err != nil {
			return err
		}
		for _, key := range keys {
			p := parents[key]
			inStep := st.records.index[recordID{entity: p.Entity, key: p.Key.String()}] != nil
			if !inStep && p.Generation == st.state.GenerationOf(p.Entity) && !st.state.isAside(p.Entity) && st.plan.rules[p.Entity] != nil {
				st.records.add(p.record(p.Generation))
			}
		}
	}
	return st.engine.applyRules(ctx, st.plan, st.records.list[known:])
}
