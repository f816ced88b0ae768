package console

import (
	"net/http"
	"slices"

	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/site/admin"
	"github.com/tidings/tidings/internal/site/status"
	"github.com/tidings/tidings/internal/store"
)

const recentApplies = 15

type subscriberPage struct {
	Snapshot *snapshot
	Def      config.Subscriber
	View     *subscriberView // nil until a snapshot includes the subscriber
	Paused   bool
	Alerts   []alert
	Applies  []store.Applied
}

func (req *request) subscriberPage() error {
	def, err := req.subscriber(req.r.PathValue("name"))
	if err != nil {
		return err
	}
	desired, err := req.current.Store.DesiredState(req.ctx)
	if err != nil {
		return err
	}
	p := subscriberPage{Snapshot: req.monitor.snapshot(req.ctx), Def: def, Paused: slices.Contains(desired.Paused, def.Name)}
	i := slices.IndexFunc(p.Snapshot.subscribers, func(s subscriberView) bool { return s.Name == def.Name && s.def != nil })
	if i >= 0 {
		p.View = &p.Snapshot.subscribers[i]
		p.Alerts = req.subscriberAlerts(*p.View, func(status.Reason) bool { return false })
	}
	p.Applies, err = req.current.Store.Applies().Latest(req.ctx, def.Name, recentApplies)
	if err != nil {
		return err
	}
	return render(req, http.StatusOK, "subscriber", p)
}

func (req *request) pauseSubscriber() error {
	def, err := req.subscriber(req.r.PathValue("name"))
	if err != nil {
		return err
	}
	return req.pause(admin.PauseTarget{Subscriber: def.Name}, "subscriber", req.link("/subscribers/"+def.Name))
}

func (req *request) pause(what admin.PauseTarget, kind, back string) error {
	name := what.Subscriber + what.Entity // only one of the two is set
	pausing := req.field("paused") == "true"
	action := "resume"
	notice := phrase("%s goes on from where it was paused.")
	if pausing {
		action = "pause"
		notice = phrase("%s is paused.")
	}
	if err := req.audit(action, kind+" "+name); err != nil {
		return err
	}
	if err := admin.Pause(req.ctx, req.current, what, pausing); err != nil {
		return err
	}
	req.monitor.refresh(req.ctx)
	return req.redirect(back, req.lang.say(notice, name))
}
