package console

import (
	"errors"
	"net/http"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/site/admin"
	"github.com/tidings/tidings/internal/store"
	"github.com/tidings/tidings/internal/subscriber/rule"
	"github.com/tidings/tidings/internal/subscriber/writer"
)

// mapper serves the pages that map a subscriber's columns: the list of its tables, each table's grid, and its sheet.
type mapper struct {
	*request

	// These two are set for definitions that are not applied yet, which req.current then holds.
	draftPath string
	saveDraft func(*config.File) error
}

// mappingPage returns a handler for a page about the applied rules.
func mappingPage(handle func(mapper) error) func(*request) error {
	return func(req *request) error { return handle(mapper{request: req}) }
}

// draftMapper returns a mapper whose pages link back to a draft, and call save where they would plan and apply.
func (req *request) draftMapper(back string, save func(*config.File) error) mapper {
	return mapper{request: req, draftPath: back, saveDraft: save}
}

// mappingFrame is what each of the pages knows.
type mappingFrame struct {
	proposal
	Subscriber string
	Path       string // the subscriber's own, which the pages lie under
	DraftPath  string

	def    config.Subscriber
	hidden []config.Rule // its rules, without the keys of hmac
}

// open reads the subscriber that the address names. below is how many parts of the address follow its name.
func (m mapper) open(f *mappingFrame, below int) error {
	f.Base = int(m.number("base", int64(m.current.Revision.Number)))
	f.Opened = int(m.number("opened", 0))
	if m.saveDraft == nil && m.asksForPlan() {
		if err := m.rebase(&f.proposal); err != nil {
			return err
		}
	}
	f.Subscriber = m.r.PathValue("name")
	f.DraftPath = m.draftPath
	f.Path = m.r.URL.Path
	for range below {
		f.Path = path.Dir(f.Path)
	}
	subscribers := m.current.Revision.Subscribers
	i := slices.IndexFunc(subscribers, func(s config.Subscriber) bool { return s.Name == f.Subscriber })
	if i < 0 {
		return errNoPage
	}
	f.def = subscribers[i]
	for _, r := range f.def.Rules {
		f.hidden = append(f.hidden, f.keys.hide(r))
	}
	return nil
}

func (m mapper) asksForPlan() bool {
	return m.r.Method == http.MethodPost && slices.Contains([]string{"plan", "apply"}, m.field("do"))
}

// save stores a draft's rules, or proposes them. If it has not answered the request, the frame has the plan or the problems.
func (m mapper) save(f *mappingFrame, rules []config.Rule, what, next string) (answered bool, err error) {
	if f.Conflict != nil {
		return false, nil
	}
	file, err := m.current.File.WithRules(m.current.Revision.Definitions, f.Subscriber, rules)
	if err != nil {
		f.addProblems(err)
		return false, nil
	}
	if m.saveDraft == nil {
		f.afterApply = func(plan *admin.Plan) error {
			m.monitor.refresh(m.ctx)
			return m.redirect(next, m.lang.say("Revision %s is applied. The running processes follow it.", strconv.Itoa(plan.Number)))
		}
		return m.propose(&f.proposal, file, "subscriber "+f.Subscriber+", "+what)
	}
	if err := m.confine(file); err != nil {
		f.addProblems(err)
		return false, nil
	}
	err = m.saveDraft(file)
	if errors.Is(err, store.ErrDraftChanged) {
		f.Base = m.current.Revision.Number
		f.Problems = []problem{{Message: m.lang.say("The draft was changed in another window. Check your changes, and save them again.")}}
		return false, nil
	}
	if err != nil {
		return false, err
	}
	return true, m.redirect(next, m.lang.say("The mapping is saved in the draft. Nothing is applied yet."))
}

// schemas returns the shapes of the entities that a subscriber can read. For a draft it describes only the wanted ones.
func (m mapper) schemas(def config.Subscriber, wanted func(entity string) bool) (map[string]wire.Schema, error) {
	schemas := map[string]wire.Schema{}
	if m.readsSource(def) {
		for _, entity := range m.current.Revision.Hub.Entities {
			if !wanted(entity.Name) {
				continue
			}
			e, err := admin.Describe(m.ctx, m.current, entity)
			if err != nil {
				return nil, err
			}
			schemas[entity.Name] = e.Schema
		}
		return schemas, nil
	}
	hub, err := m.current.FeedOf(def).Hub(m.ctx)
	for _, schema := range hub.Schemas {
		schemas[schema.Entity] = schema
	}
	return schemas, err
}

// readsSource reports whether shapes and records come from the source, because no hub publishes them yet.
func (m mapper) readsSource(def config.Subscriber) bool { return m.saveDraft != nil && def.Feed == "" }

// mappedTable is a rule in the list. The rule for all entities appears once for each.
type mappedTable struct {
	config.Rule
	Index    int
	Wildcard bool
	Path     string
}

// Target returns the name of the target's table.
func (t mappedTable) Target() string { return rule.TableName(t.Rule) }

// Computed counts the columns that are more than a copy of the source column of the same name.
func (t mappedTable) Computed() (n int) {
	for _, c := range t.Columns {
		if c.Value != c.Name {
			n++
		}
	}
	return n
}

func (m mapper) tables(f *mappingFrame) (tables []mappedTable, err error) {
	expanded := f.def
	if f.def.HasWildcard() {
		err = m.current.With(f.def, func(e *writer.Engine) error {
			expanded = e.Def
			return nil
		})
	}
	for i, r := range expanded.Rules {
		t := mappedTable{Index: f.def.DeclaredIndex(i)}
		t.Rule = f.hidden[t.Index]
		t.Wildcard = t.IsWildcard()
		t.Entity = r.Entity
		t.Path = f.Path + "/rules/" + strconv.Itoa(t.Index)
		if t.Wildcard {
			t.Path = link(t.Path, "entity", r.Entity)
		}
		tables = append(tables, t)
	}
	return tables, err
}

type mappingListPage struct {
	mappingFrame
	Search    string
	Total     int
	Tables    []mappedTable
	Pager     pager
	Encodings []string
}

// rules lists a subscriber's tables.
func (m mapper) rules() error {
	p := mappingListPage{Search: m.field("search"), Encodings: sheetEncodings}
	if err := m.open(&p.mappingFrame, 1); err != nil {
		return err
	}
	tables, err := m.tables(&p.mappingFrame)
	if err != nil {
		return err
	}
	p.Total = len(tables)
	tables = slices.DeleteFunc(tables, func(t mappedTable) bool {
		text := strings.Join([]string{t.Entity, t.Table, t.Description}, "\n")
		return !strings.Contains(strings.ToLower(text), strings.ToLower(p.Search))
	})
	p.Tables, p.Pager = pageOf(m.request, tables)
	return render(m.request, http.StatusOK, "mapping", p)
}
