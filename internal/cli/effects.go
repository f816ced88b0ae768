package cli

import (
	"fmt"

	"github.com/tidings/tidings/internal/site/admin"
)

var effectTexts = map[admin.EffectKind]string{
	admin.Loaded:    "the hub reads it, and every record is written",
	admin.Compared:  "the hub reads it again, and only the records that differ are written or removed",
	admin.Rewritten: "the hub reads it again, and every record is rewritten",
	admin.Rekeyed:   "the hub reads it again, every record is written under its new key, and those under old keys are removed",
	admin.Returned:  "the hub reads it again, every record is rewritten, and those that its table has lost are removed",
	admin.Reloaded:  "it is loaded from the hub's records, and the rows that the rules no longer produce are removed",
	admin.Stopped:   "it is no longer published, and its rows stay in the targets unless they are pruned",
}

// sayEffects prints what a plan reads, writes and removes. Each line starts with prefix.
func (a *app) sayEffects(p *admin.Plan, prefix string) {
	if len(p.Resync) > 0 && p.Hub.Follow != nil {
		a.say("%sWhile tidings runs, the relay loads its records from the hub that it follows.", prefix)
	} else if len(p.Resync) > 0 {
		a.say("%sWhile tidings runs, the hub reads the rows of %s, alongside live changes.", prefix, count(len(p.Resync), "table"))
	}
	effects := p.Effects()
	if len(effects) > 0 {
		a.say("%sWhat becomes of the records:", prefix)
	}
	unlisted := 0
	listed := map[admin.EffectKind]int{} // by kind, so that many new tables cannot hide one changed key
	for _, effect := range effects {
		if listed[effect.Kind] == maxListed {
			unlisted++
			continue
		}
		listed[effect.Kind]++
		a.say("%s  %s", prefix, printable(effectLine(effect)))
	}
	if unlisted > 0 {
		a.say("%s  and %d more", prefix, unlisted)
	}
}

func effectLine(effect admin.Effect) string {
	line := effect.Entity
	if effect.Rows > 0 {
		line += ", about " + count(effect.Rows, "row")
	}
	line += ": " + effectTexts[effect.Kind]
	if len(effect.Subscribers) > 0 {
		line += fmt.Sprintf("; for %s (%s)", count(len(effect.Subscribers), "subscriber"), effect.Subscribers)
	}
	if len(effect.Grants) > 0 {
		line += fmt.Sprintf("; for %s (%s)", count(len(effect.Grants), "grant"), effect.Grants)
	}
	return line
}
