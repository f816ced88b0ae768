package console

import (
	"net/http"
	"slices"
	"strings"

	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/source"
	"github.com/tidings/tidings/internal/subscriber/writer"
)

type editPage struct {
	proposal
	config.Item
	New      bool
	Removing bool
	Text     string

	SampleKey string
	Previewed bool
	Trials    []writer.Trial
	Sample    *source.Entity
	Records   []sampleRecord
}

// Rows is the height of the editor.
func (p editPage) Rows() int { return min(max(strings.Count(p.Text, "\n")+2, 12), 22) }

// newEditPage returns the page for the item that the request names, with its text as it is applied.
func (req *request) newEditPage() (p editPage, err error) {
	p.Item = config.Item{Kind: req.field("kind"), Name: req.field("name")}
	p.Base = req.current.Revision.Number
	if p.Kind != config.SubscriberItem && (p.Kind != config.EntityItem || req.current.Hub == nil) {
		return p, errNoPage
	}
	p.Text, err = req.editable().Text(p.Item, p.keys.hide)
	return p, err
}

// editable returns the applied definitions with the entities that patterns have found. An edit defines such an entity.
func (req *request) editable() config.Definitions {
	defs := req.current.Revision.Definitions
	if defs.Hub == nil || defs.Hub.Tables == nil {
		return defs
	}
	defs.Hub = new(*defs.Hub)
	defs.Hub.Entities = slices.Clone(defs.Hub.Entities)
	for _, e := range req.current.Revision.Entities {
		if !slices.ContainsFunc(defs.Hub.Entities, func(def config.Entity) bool { return def.Name == e.Name }) {
			defs.Hub.Entities = append(defs.Hub.Entities, e.Entity)
		}
	}
	return defs
}

func (req *request) editor() error {
	p, err := req.newEditPage()
	switch {
	case err != nil:
		return err
	case p.Name == "":
		p.New = true
		p.Text = req.example(p.Kind)
	case p.Text == "":
		return errNoPage
	}
	return render(req, http.StatusOK, "edit", p)
}

// edit handles the editor's buttons: preview, plan, apply and remove.
func (req *request) edit() error {
	p, err := req.newEditPage()
	if err != nil {
		return err
	}
	exists := p.Text != ""
	p.New = !exists || req.field("new") == "true"
	p.Removing = req.field("do") == "remove" || req.field("do") == "apply" && req.field("removing") == "true"
	p.Text = strings.ReplaceAll(req.r.PostForm.Get("text"), "\r\n", "\n")
	p.SampleKey = req.field("key")
	if err := req.rebase(&p.proposal); err != nil {
		return err
	}
	defs := req.current.Revision.Definitions
	settings := req.current.File.Settings
	if p.New && exists {
		p.Problems = []problem{{Message: req.lang.say("This name is taken. Choose another.")}}
	}
	if p.status() != http.StatusOK {
		return render(req, p.status(), "edit", p)
	}
	var file *config.File
	what := p.Kind + " " + truncate(p.Name, briefBytes)
	if p.Removing {
		file, err = settings.Without(defs, p.Item)
		what = "removal of " + what
	} else {
		file, err = p.typed(settings, defs)
	}
	switch {
	case err != nil:
		p.addProblems(err)
	case req.field("do") == "preview":
		if err := req.audit("preview", what); err != nil {
			return err
		}
		if err := req.preview(&p, file); err != nil {
			p.addProblems(err)
		} else {
			p.Previewed = true
		}
	default:
		answered, err := req.propose(&p.proposal, file, what)
		if answered || err != nil {
			return err
		}
	}
	return render(req, p.status(), "edit", p)
}

// typed returns the definitions with the typed text in place, and with the hidden keys of hmac() put back.
func (p *editPage) typed(settings config.Settings, defs config.Definitions) (*config.File, error) {
	file, err := settings.Typed(defs, p.Item, p.Text)
	if err != nil {
		return nil, err
	}
	if p.Kind == config.SubscriberItem {
		rules := p.subscriberIn(file).Rules
		for i := range rules {
			rules[i] = p.keys.restore(rules[i])
		}
	}
	return file, nil
}

func (p *editPage) subscriberIn(file *config.File) config.Subscriber {
	return file.Subscribers[slices.IndexFunc(file.Subscribers, func(s config.Subscriber) bool { return s.Name == p.Name })]
}
