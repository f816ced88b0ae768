package console

import (
	"fmt"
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
	Records   []sampled
}

// Rows is the height of the editor.
func (p editPage) Rows() int { return min(max(strings.Count(p.Text, "\n")+2, 12), 22) }

// editing returns the page for the item that the request names, with its text as it is applied.
func (v *visit) editing() (p editPage, err error) {
	p.Item, p.Base = config.Item{Kind: v.field("kind"), Name: v.field("name")}, v.now.Revision.Number
	if p.Kind != config.SubscriberItem && (p.Kind != config.EntityItem || v.now.Hub == nil) {
		return p, errNoPage
	}
	p.Text, err = v.now.Revision.Text(p.Item, p.keys.hide)
	return p, err
}

func (v *visit) editor() error {
	p, err := v.editing()
	switch {
	case err != nil:
		return err
	case p.Name == "":
		p.New, p.Text = true, v.example(p.Kind)
	case p.Text == "":
		return errNoPage
	}
	return render(v, http.StatusOK, "edit", p)
}

func (v *visit) example(kind string) string {
	if kind == config.EntityItem {
		return "table: \n# scope: [city_id, district_id]\n# exclude: [password]\n"
	}
	feed := ""
	if v.now.Hub == nil {
		feed = "feed: https://hub.example:8480\ntoken: \n"
	}
	return fmt.Sprintf("%starget: postgres://user:password@host/database\n# scope: 5101/07\nrules:\n  - entity: %s\n    create: true\n",
		feed, append(v.entityNames(), "")[0])
}

func (v *visit) edit() error {
	p, err := v.editing()
	if err != nil {
		return err
	}
	exists, do := p.Text != "", v.field("do")
	p.New, p.Removing = !exists || v.field("new") == "true", do == "remove" || v.field("removing") == "true"
	p.Text, p.SampleKey = strings.ReplaceAll(v.r.PostForm.Get("text"), "\r\n", "\n"), v.field("key")
	if err := v.catchUp(&p.proposal); err != nil {
		return err
	}
	defs, settings := v.now.Revision.Definitions, v.now.File.Settings
	if p.New && exists {
		p.Problems = []problem{{Words: v.lang.say("This name is taken. Choose another.")}}
	}
	if p.status() != http.StatusOK {
		return render(v, p.status(), "edit", p)
	}
	var file *config.File
	what := p.Kind + " " + cut(p.Name, briefBytes)
	if p.Removing {
		file, err = settings.Without(defs, p.Item)
		what = "removal of " + what
	} else {
		file, err = p.typed(settings, defs)
	}
	switch {
	case p.object(err):
	case do == "preview":
		if err := v.audit("preview", what); err != nil {
			return err
		}
		p.Previewed = !p.object(v.preview(&p, file))
	default:
		if answered, err := v.propose(&p.proposal, file, what); answered || err != nil {
			return err
		}
	}
	return render(v, p.status(), "edit", p)
}

func (p *editPage) typed(settings config.Settings, defs config.Definitions) (*config.File, error) {
	file, err := settings.Typed(defs, p.Item, p.Text)
	if err == nil && p.Kind == config.SubscriberItem {
		rules := p.subscriberIn(file).Rules
		for i := range rules {
			rules[i] = p.keys.restore(rules[i])
		}
	}
	return file, err
}

func (p *editPage) subscriberIn(file *config.File) config.Subscriber {
	return file.Subscribers[slices.IndexFunc(file.Subscribers, func(s config.Subscriber) bool { return s.Name == p.Name })]
}
