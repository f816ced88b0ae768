package console

import (
	"net/http"
	"slices"

	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/site/admin"
	"github.com/tidings/tidings/internal/store"
)

const recentApplies = 15

type subscriberPage struct {
	Reading  *reading
	Def      config.Subscriber
	Standing *standing // nil until a reading has it
	Paused   bool
	Troubles []trouble
	Applies  []store.Applied
}

func (v *visit) subscriberPage() error {
	def, err := v.subscriber(v.r.PathValue("name"))
	if err != nil {
		return err
	}
	orders, err := v.now.Store.DesiredState(v.ctx)
	if err != nil {
		return err
	}
	p := subscriberPage{Reading: v.monitor.reading(v.ctx), Def: def, Paused: slices.Contains(orders.Paused, def.Name)}
	if i := slices.IndexFunc(p.Reading.subscribers, func(s standing) bool { return s.Name == def.Name && s.def != nil }); i >= 0 {
		p.Standing = &p.Reading.subscribers[i]
		p.Troubles = v.subscriberTroubles(*p.Standing)
	}
	if p.Applies, err = v.now.Store.Applies().Latest(v.ctx, def.Name, recentApplies); err != nil {
		return err
	}
	return render(v, http.StatusOK, "subscriber", p)
}

func (v *visit) pauseSubscriber() error {
	def, err := v.subscriber(v.r.PathValue("name"))
	if err != nil {
		return err
	}
	return v.pause(admin.PauseTarget{Subscriber: def.Name}, "subscriber", "/subscribers/"+def.Name)
}

func (v *visit) pause(what admin.PauseTarget, kind, back string) error {
	name, pausing := what.Subscriber+what.Entity, v.field("paused") == "true"
	action, notice := "resume", phrase("%s goes on from where it was paused.")
	if pausing {
		action, notice = "pause", phrase("%s is paused.")
	}
	if err := v.audit(action, kind+" "+name); err != nil {
		return err
	}
	if err := admin.Pause(v.ctx, v.now, what, pausing); err != nil {
		return err
	}
	v.monitor.refresh(v.ctx)
	return v.done(back, v.lang.say(notice, name))
}
