package console

import (
	"cmp"
	"net/http"
	"slices"
	"strconv"

	"github.com/go-json-experiment/json"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/setup/mapping"
	"github.com/tidings/tidings/internal/store"
	"github.com/tidings/tidings/internal/subscriber/writer"
)

var (
	errRuleMoved = newUserError(http.StatusConflict,
		phrase("Someone has removed or moved this table meanwhile, so nothing was saved. Open it again from the list of tables."))
	errNoEntity = newUserError(http.StatusConflict,
		phrase("The hub does not offer this table to the subscriber. Check the rule's entity and the subscriber's grant."))
)

type gridPage struct {
	mappingFrame
	Table          mappedTable
	Place, Total   int
	Previous, Next string

	Grid   *mapping.Grid
	Report mapping.Report
	Lines  []gridLine
	Notes  []string // about the whole rule
	Edits  string   // as JSON
	Open   string   // the id of the line whose fields are shown

	SampleKey     string
	SampleFailure string
}

// Identity lets a form prove that it is about the rule which now has its place in the list.
func (p *gridPage) Identity() string {
	return strconv.Quote(p.Table.Entity) + strconv.Quote(p.Table.Table)
}

// grid shows one table's mapping. The form holds the unsaved changes, and each of its buttons comes back here.
func (m mapper) grid() error {
	p := &gridPage{SampleKey: m.field("key")}
	if err := m.open(&p.mappingFrame, 2); err != nil {
		return err
	}
	if err := m.findTable(p); err != nil {
		return err
	}
	if err := m.layOut(p); err != nil {
		return err
	}
	if m.r.Method == http.MethodPost {
		if err := m.readGridForm(p); err != nil {
			return err
		}
	}
	if err := m.checkGrid(p); err != nil {
		return err
	}
	answered, err := m.saveGrid(p)
	if answered || err != nil {
		return err
	}
	edits, err := json.Marshal(p.Grid.Edits(), json.Deterministic(true))
	if err != nil {
		return err
	}
	p.Edits = string(edits)
	p.Lines = m.gridLines(p)
	return render(m.request, p.status(), "grid", p)
}

func (m mapper) findTable(p *gridPage) error {
	tables, err := m.tables(&p.mappingFrame)
	if err != nil {
		return err
	}
	i := slices.IndexFunc(tables, func(t mappedTable) bool {
		return strconv.Itoa(t.Index) == m.r.PathValue("index") && (!t.Wildcard || t.Entity == m.field("entity"))
	})
	if i < 0 {
		return errNoPage
	}
	p.Table = tables[i]
	p.Place = i + 1
	p.Total = len(tables)
	if i > 0 {
		p.Previous = tables[i-1].Path
	}
	if i+1 < len(tables) {
		p.Next = tables[i+1].Path
	}
	if m.r.Method == http.MethodPost && m.field("rule") != p.Identity() {
		return errRuleMoved
	}
	return nil
}

func (m mapper) layOut(p *gridPage) error {
	schemas, err := m.schemas(p.def, func(entity string) bool { return entity == p.Table.Entity })
	if err != nil {
		return err
	}
	schema, offered := schemas[p.Table.Entity]
	if !offered {
		return errNoEntity
	}
	return m.current.With(p.def, func(e *writer.Engine) error {
		table, err := e.Destination(m.ctx, p.Table.Rule, schema)
		p.Grid = mapping.Open(p.Table.Rule, schema, table)
		return err
	})
}

// checkGrid finds each line's problems and, for an account that may see them, its results on real records.
func (m mapper) checkGrid(p *gridPage) error {
	var records [][]wire.Value
	if m.user.Contents {
		entry := store.AuditEntry{
			Task: m.r.PathValue("task"), Action: string(phrase("preview")), Object: "subscriber " + p.Subscriber + ", " + p.Table.Entity,
		}
		if err := m.recordOnce(entry); err != nil {
			return err
		}
		var err error
		records, err = m.gridRecords(p.def, p.Grid.Schema, parseKey(p.SampleKey))
		if err != nil {
			p.SampleFailure = err.Error()
		}
	}
	others := slices.Delete(slices.Clone(p.hidden), p.Table.Index, p.Table.Index+1)
	p.Report = p.Grid.Check(mapping.Trial{Records: records, Others: others, Reveal: p.keys.restore})
	return nil
}

// saveGrid does nothing unless a button that saves was pressed.
func (m mapper) saveGrid(p *gridPage) (answered bool, err error) {
	action := m.r.PostForm.Get("do")
	if !slices.Contains([]string{"plan", "apply", "save", "save-next"}, action) {
		return false, nil
	}
	if p.Report.Blocked() {
		p.Problems = []problem{{Message: m.lang.say("Correct what is marked in red below.")}}
		return false, nil
	}
	edited, err := p.Grid.Rule()
	if err != nil {
		return false, err
	}
	next := p.Table.Path
	switch {
	case action == "save-next":
		next = cmp.Or(p.Next, p.DraftPath)
	case p.Table.Wildcard && len(p.Grid.Edits()) > 0:
		next = p.Path + "/rules/" + strconv.Itoa(len(p.def.Rules))
	}
	return m.save(&p.mappingFrame, p.rulesWith(p.keys.restore(edited)), p.Table.Entity, next)
}

// rulesWith returns the subscriber's rules with the grid's. An entity that the rule for all entities covered gets its own.
func (p *gridPage) rulesWith(edited config.Rule) []config.Rule {
	rules := slices.Clone(p.def.Rules)
	switch {
	case len(p.Grid.Edits()) == 0:
	case p.Table.Wildcard:
		rules = append(rules, edited)
	default:
		rules[p.Table.Index] = edited
	}
	return rules
}
