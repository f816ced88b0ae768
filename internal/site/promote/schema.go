package promote

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"reflect"
	"slices"
	"strings"

	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/db/tabledef"
	"github.com/tidings/tidings/internal/target"
)

// Schema is what the source's tables have, and the tables of rules with "create: true" lack.
type Schema struct {
	Changes []Change // in an order that works
	Rest    []string // what cannot be carried over, each with the reason
}

// Change adds one thing to a table.
type Change struct {
	Subject    string
	Statements []string
}

// Schema compares the target's tables with the source's. It changes nothing.
func (p Promotion) Schema(ctx context.Context) (Schema, error) {
	promoter, ok := p.Engine.Promoter()
	creates := slices.ContainsFunc(p.Engine.Def.Rules, func(r config.Rule) bool { return r.Create })
	if !ok || !creates {
		return Schema{}, nil
	}
	if p.definitions() == nil {
		return Schema{Rest: []string{"all indexes, defaults and constraints: this site cannot read the source"}}, nil
	}
	pairs, err := p.pairs(ctx, promoter)
	if err != nil {
		return Schema{}, err
	}
	d := &differ{promoter: promoter, warnHidden: p.warnHidden}
	created := d.selectPairs(pairs)
	// A foreign key needs its parent's unique index, and MySQL refuses to modify a column that one uses.
	for _, add := range []func(pair){d.columns, d.indexes, d.foreignKeys} {
		for _, pair := range created {
			add(pair)
		}
	}
	return d.Schema, nil
}

// ApplySchema makes every change that the target accepts, and returns the errors of the others.
func (p Promotion) ApplySchema(ctx context.Context, schema Schema) error {
	promoter, _ := p.Engine.Promoter() // without one there are no changes
	var failures []error
	for _, change := range schema.Changes {
		err := promoter.Alter(ctx, change.Statements)
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if err != nil {
			failures = append(failures, fmt.Errorf("%s: %w", change.Subject, err))
		}
	}
	return errors.Join(failures...)
}

// differ builds a Schema.
type differ struct {
	Schema
	promoter   target.Promoter
	warnHidden func(counter string)
	copies     []pair // the tables whose rows are those of one source table
}

// The reasons for which something is left out.
const (
	notCopied     = "a column of it is not copied unchanged"
	notTranslated = "it does not translate to the target's engine"
	notAlone      = "it needs other objects of the source, such as a function or a type"
	notAddable    = "the target's engine cannot add it to this table"
)

func (d *differ) leave(subject, reason string) { d.Rest = append(d.Rest, subject+": "+reason) }

func (d *differ) add(subject string, statements []string) {
	if len(statements) == 0 {
		d.leave(subject, notAddable)
		return
	}
	d.Changes = append(d.Changes, Change{Subject: subject, Statements: statements})
}

// selectPairs fills copies, and returns those among them that tidings creates.
func (d *differ) selectPairs(pairs []pair) (created []pair) {
	rules := map[string]int{}
	for _, p := range pairs {
		rules[p.target.Name]++
	}
	for _, p := range pairs {
		isCopy := p.source.Name != "" && !p.query && p.Rule.Each == "" && rules[p.target.Name] == 1
		if isCopy {
			d.copies = append(d.copies, p)
		}
		switch {
		case !p.Rule.Create || p.source.Name == "":
		case isCopy:
			created = append(created, p)
			for _, other := range p.source.Others {
				if !slices.Contains(p.target.Others, other) {
					d.leave(p.target.BareName+": "+other, "tidings does not copy these")
				}
			}
		default:
			d.leave(p.target.BareName+": all of "+p.source.BareName, "the table is not a copy of it, row for row")
		}
	}
	return created
}

func (p pair) sameEngine() bool { return p.source.Engine == p.target.Engine }

// rename returns the target's names for some of the source's columns, and whether it has them all.
func (p pair) rename(columns []string) (renamed []string, ok bool) {
	for _, name := range columns {
		renamed = append(renamed, p.Copied[name])
	}
	return renamed, !slices.Contains(renamed, "")
}

// maxName is the longest name that every engine keeps.
const maxName = 63

// nameFor names an index or a key. Engines differ in where a name must be unique, so only an exact copy keeps the source's.
func (p pair) nameFor(name string) string {
	if p.sameEngine() && p.source.BareName == p.target.BareName && name != "PRIMARY" {
		return name
	}
	if !strings.HasPrefix(name, p.target.BareName+"_") {
		name = p.target.BareName + "_" + name
	}
	if len(name) <= maxName {
		return name
	}
	return fmt.Sprintf("%s_%08x", strings.ToValidUTF8(name[:maxName-9], ""), crc32.ChecksumIEEE([]byte(name)))
}

func (d *differ) columns(p pair) {
	for _, from := range p.source.Columns {
		current, copied := p.target.Column(p.Copied[from.Name])
		if !copied || current.Generated {
			continue
		}
		subject := p.target.BareName + ": column " + current.Name
		wanted := current
		wanted.NotNull = current.NotNull || from.NotNull
		if from.Generated {
			d.leave(subject, "it is generated in the source, and a plain column here")
			continue
		}
		if current.Counter == nil && current.Default.Kind == tabledef.NoDefault {
			d.carryDefault(p, subject, from, &wanted)
		}
		if from.StampsUpdates && p.sameEngine() {
			wanted.StampsUpdates = true
		} else if from.StampsUpdates {
			d.leave(subject+", ON UPDATE CURRENT_TIMESTAMP", notTranslated)
		}
		if !reflect.DeepEqual(wanted, current) {
			d.add(subject+", "+gains(current, wanted), d.promoter.AlterColumn(p.target, wanted))
		}
	}
}

func (d *differ) carryDefault(p pair, subject string, from tabledef.Column, wanted *tabledef.Column) {
	switch kind := from.Default.Kind; {
	case kind == tabledef.Local:
		d.leave(subject+", default "+from.Default.Text, notAlone)
	case kind == tabledef.Native && !p.sameEngine():
		d.leave(subject+", default "+from.Default.Text, notTranslated)
	default:
		wanted.Default = from.Default
		wanted.Counter = from.Counter
		if from.Counter != nil && from.Counter.Hidden {
			d.warnHidden(p.source.Name + "." + from.Name)
		}
	}
}

// gains says in words what a column gets.
func gains(current, wanted tabledef.Column) string {
	var words []string
	if wanted.NotNull != current.NotNull {
		words = append(words, "NOT NULL")
	}
	if wanted.Default != current.Default {
		words = append(words, "default "+wanted.Default.Text)
	}
	if wanted.Counter != current.Counter {
		words = append(words, "counter")
	}
	if wanted.StampsUpdates != current.StampsUpdates {
		words = append(words, "ON UPDATE CURRENT_TIMESTAMP")
	}
	return strings.Join(words, ", ")
}

func (d *differ) indexes(p pair) {
	for _, from := range p.source.Indexes {
		subject := p.target.BareName + ": index " + from.Name
		columns, copied := p.rename(from.Columns)
		wanted := from
		wanted.Name = p.nameFor(from.Name)
		wanted.Columns = columns
		if from.Plain {
			wanted.Native = ""
		}
		switch {
		case slices.ContainsFunc(p.target.Indexes, func(i tabledef.Index) bool { return covers(i, wanted) }):
		case !copied:
			d.leave(subject, notCopied)
		case !from.Plain && !p.sameEngine():
			d.leave(subject, notTranslated)
		case !from.Plain && from.Native == "":
			d.leave(subject, "it has an expression or an operator class that tidings cannot carry over")
		case !from.Plain && !slices.Equal(columns, from.Columns):
			d.leave(subject, "its definition names a column that is renamed")
		default:
			d.add(subject, d.promoter.AddIndex(p.target, wanted))
		}
	}
}

// covers reports whether an index makes a wanted one needless.
func covers(index, wanted tabledef.Index) bool {
	sameColumns := index.Plain && wanted.Plain && slices.Equal(index.Columns, wanted.Columns)
	return index.Name == wanted.Name || sameColumns && (index.Unique || !wanted.Unique)
}

func (d *differ) foreignKeys(p pair) {
	for _, from := range p.source.ForeignKeys {
		subject := p.target.BareName + ": foreign key " + from.Name
		parent, found := d.copyOf(from.Parent)
		if !found {
			d.leave(subject, "the subscriber does not make exactly one copy of "+from.Parent)
			continue
		}
		columns, copied := p.rename(from.Columns)
		parentColumns, parentCopied := parent.rename(from.ParentColumns)
		wanted := from
		wanted.Name = p.nameFor(from.Name)
		wanted.Columns = columns
		wanted.Parent = parent.target.Name
		wanted.ParentColumns = parentColumns
		exists := func(k tabledef.ForeignKey) bool { return k.Parent == wanted.Parent && slices.Equal(k.Columns, columns) }
		switch {
		case slices.ContainsFunc(p.target.ForeignKeys, exists):
		case !copied || !parentCopied:
			d.leave(subject, notCopied)
		default:
			d.add(subject, d.promoter.AddForeignKey(p.target, wanted))
		}
	}
}

// copyOf returns the copy of a source's table, and whether there is exactly one.
func (d *differ) copyOf(table string) (pair, bool) {
	found := slices.DeleteFunc(slices.Clone(d.copies), func(p pair) bool { return p.source.Name != table })
	if len(found) != 1 {
		return pair{}, false
	}
	return found[0], true
}
