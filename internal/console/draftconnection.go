package console

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"time"

	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/setup/wizard"
)

const probeTimeout = 8 * time.Second

// fieldProblems says how the errors of package wizard are shown beside a form.
var fieldProblems = map[error]phrase{
	wizard.ErrName:  phrase("A name has up to 60 letters and digits, or 20 Chinese characters. After the first it may also have _ . and -"),
	wizard.ErrTaken: phrase("This name is taken. Choose another."),

	wizard.ErrEngine:       phrase("Choose an engine and a TLS mode from the lists."),
	wizard.ErrHost:         phrase("Give the host's name or IP address alone, such as db.example.org. The port has its own field."),
	wizard.ErrPort:         phrase("A port is a number from 1 to 65535. Leave it empty for the engine's usual one."),
	wizard.ErrIncomplete:   phrase("Give the database's name and the user."),
	wizard.ErrRetype:       phrase("Type the password again. A saved one is kept only for the same server, user and TLS."),
	wizard.ErrFileSetting:  phrase("This connection has settings that the form lacks. Change its address in the config file."),
	wizard.ErrSameDatabase: phrase("The source and the target are the same database. Name another."),
}

// fieldProblem returns what to tell the user about an error in a form, or "" for any other error.
func (req *request) fieldProblem(err error) string {
	for cause, text := range fieldProblems {
		if errors.Is(err, cause) {
			return req.lang.say(text)
		}
	}
	return ""
}

type connectionPage struct {
	draftFrame
	wizard.Connection
	IsTarget    bool
	Name        string // the target's
	Adding      bool   // the target is not in the draft yet
	Removable   bool
	Targets     []string
	HasPassword bool

	Problem string // with the fields
	Probe   *probeResult
}

// probeResult is the outcome of a connection's test.
type probeResult struct {
	wizard.Probe
	Failure  string
	TimedOut bool
}

// Usable reports whether the next step can be taken. Missing privileges can still be granted before the review.
func (r probeResult) Usable() bool { return r.Failure == "" && r.Refusal == "" }

func (req draftRequest) probe(ask func(context.Context) (wizard.Probe, error)) *probeResult {
	ctx, stop := context.WithTimeout(req.ctx, probeTimeout)
	defer stop()
	found, err := ask(ctx)
	if err != nil {
		return &probeResult{Failure: err.Error(), TimedOut: ctx.Err() != nil}
	}
	return &probeResult{Probe: found}
}

func (req draftRequest) probeTarget(address config.URL) *probeResult {
	return req.probe(func(ctx context.Context) (wizard.Probe, error) { return req.draft.ProbeTarget(ctx, address) })
}

func (req draftRequest) connectionPage(step string, address config.URL) connectionPage {
	return connectionPage{draftFrame: req.frame(step), Connection: wizard.ConnectionOf(address), HasPassword: wizard.HasPassword(address)}
}

// typedURL puts the posted fields on the page, and returns the address that they make.
func (req draftRequest) typedURL(p *connectionPage, old config.URL) (config.URL, error) {
	p.Connection = wizard.Connection{
		Engine: req.field("engine"), Host: req.field("host"), Port: req.field("port"),
		Database: req.field("database"), User: req.field("user"), TLS: wizard.TLS(req.field("tls")),
	}
	return p.URL(config.Secret(req.r.PostForm.Get("password")), old)
}

// refuse shows the form again with what is wrong in it.
func (req draftRequest) refuse(p connectionPage, err error) error {
	p.Problem = req.fieldProblem(err)
	if p.Problem == "" {
		return err
	}
	return render(req.request, http.StatusUnprocessableEntity, "draft-connection", p)
}

// saveConnection stores an address before it is tried, so that a failed test loses nothing.
func (req draftRequest) saveConnection(address config.URL) error {
	if err := req.auditTask(req.draft.Hub.Name, string(phrase("test a connection")), truncate(address.String(), auditedBytes)); err != nil {
		return err
	}
	return req.save()
}

func (req draftRequest) sourceForm() error {
	p := req.connectionPage("source", req.draft.Hub.Source)
	if req.field("test") != "" && req.draft.Hub.Source != "" {
		p.Probe = req.probe(req.draft.ProbeSource)
	}
	return render(req.request, http.StatusOK, "draft-connection", p)
}

func (req draftRequest) setSource() error {
	d := req.draft
	p := req.connectionPage("source", d.Hub.Source)
	address, err := req.typedURL(&p, d.Hub.Source)
	if err != nil {
		return req.refuse(p, err)
	}
	if err := d.SetSource(address); err != nil {
		return req.refuse(p, err)
	}
	if err := req.saveConnection(address); err != nil {
		return err
	}
	if req.field("do") == "test" || !req.probe(d.ProbeSource).Usable() {
		return req.redirect(req.stepLink("source", "test", "1"), "")
	}
	if d.IsNew() {
		return req.redirect(req.stepLink("target"), "")
	}
	return req.redirect(req.stepLink("review"), "")
}

// targetPage returns the page of the target that the request names, or else of the first. The subscriber is nil for one to be added.
func (req draftRequest) targetPage() (connectionPage, *config.Subscriber, error) {
	d := req.draft
	var editable []string
	for _, s := range d.Subscribers {
		if wizard.HasFields(s.Target) {
			editable = append(editable, s.Name)
		}
	}
	name := req.field("subscriber")
	if name == "" && req.field("add") == "" && len(editable) > 0 {
		name = editable[0]
	}
	if name != "" && !slices.Contains(editable, name) {
		return connectionPage{}, nil, errNoPage
	}
	s := d.Subscriber(name)
	p := req.connectionPage("target", "")
	p.Name = d.FreeTargetName()
	if s != nil {
		p = req.connectionPage("target", s.Target)
		p.Name = s.Name
	}
	p.IsTarget = true
	p.Adding = s == nil
	p.Removable = s != nil && len(d.Subscribers) > 1
	p.Targets = editable
	return p, s, nil
}

func (req draftRequest) targetForm() error {
	if req.firstOpenStep() == "source" {
		return req.resume()
	}
	p, s, err := req.targetPage()
	if err != nil {
		return err
	}
	if req.field("test") != "" && s != nil {
		p.Probe = req.probeTarget(s.Target)
	}
	return render(req.request, http.StatusOK, "draft-connection", p)
}

func (req draftRequest) setTarget() error {
	p, s, err := req.targetPage()
	if err != nil {
		return err
	}
	s, err = req.typedTarget(&p, s)
	if err != nil {
		return req.refuse(p, err)
	}
	if err := req.saveConnection(s.Target); err != nil {
		return err
	}
	if req.field("do") == "test" || !req.probeTarget(s.Target).Usable() {
		return req.redirect(req.stepLink("target", "subscriber", s.Name, "test", "1"), "")
	}
	switch {
	case req.firstOpenStep() != "":
		return req.resume()
	case len(s.Rules) == 0:
		return req.mapAll(s)
	case req.draft.IsNew():
		return req.redirect(req.stepLink("tables"), "")
	}
	return req.redirect(req.stepLink("review"), "")
}

// typedTarget gives a subscriber the posted address, or adds a subscriber if s is nil.
func (req draftRequest) typedTarget(p *connectionPage, s *config.Subscriber) (*config.Subscriber, error) {
	if s != nil {
		address, err := req.typedURL(p, s.Target)
		if err != nil {
			return nil, err
		}
		return s, req.draft.SetTarget(s, address)
	}
	p.Name = req.field("name")
	address, err := req.typedURL(p, "")
	if err != nil {
		return nil, err
	}
	err = req.draft.AddTarget(p.Name, address)
	return req.draft.Subscriber(p.Name), err
}

func (req draftRequest) removeTarget() error {
	req.draft.RemoveTarget(req.field("subscriber"))
	if err := req.save(); err != nil {
		return err
	}
	if req.draft.IsNew() {
		return req.resume()
	}
	return req.redirect(req.stepLink("review"), "")
}
