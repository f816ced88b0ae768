package cli

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tidings/tidings/internal/site/admin"
)

// riskFlags has the flag of apply that accepts each kind of risk, and what to do instead.
var riskFlags = map[admin.RiskKind]struct{ name, usage, remedy string }{
	admin.Undoes: {
		name: "force", usage: "apply even if that undoes edits made in the console",
		remedy: "Take the console's edits into the file from tidings export. To undo them, run: tidings apply --force",
	},
	admin.Empties: {
		name: "allow-empty", usage: "apply even if that removes every row of a table",
		remedy: "Check the scope, the query and the where. To remove every row, run: tidings apply --allow-empty",
	},
	admin.Disconnects: {
		name: "allow-unreachable", usage: "apply even if a subscriber that works could no longer connect",
		remedy: "Check the URL's host, port, user and password. To save it anyway, run: tidings apply --allow-unreachable",
	},
}

// addRiskFlags adds the flags, and returns a function for the kinds that they accept.
func addRiskFlags(cmd *cobra.Command) func() []admin.RiskKind {
	given := map[admin.RiskKind]*bool{}
	for kind, flag := range riskFlags {
		given[kind] = cmd.Flags().Bool(flag.name, false, flag.usage)
	}
	return func() (accepted []admin.RiskKind) {
		for kind, set := range given {
			if *set {
				accepted = append(accepted, kind)
			}
		}
		return accepted
	}
}

// withRiskRemedies adds to a refusal the ways past it. It returns any other error as it is.
func withRiskRemedies(err error) error {
	refusal, refused := errors.AsType[*admin.RiskError](err)
	if !refused {
		return err
	}
	for _, kind := range refusal.Kinds() {
		err = fmt.Errorf("%w\n%s", err, riskFlags[kind].remedy)
	}
	return err
}

// sayRisks prints what a plan destroys. Each line starts with prefix.
func (a *app) sayRisks(p *admin.Plan, prefix string) {
	for _, line := range admin.RiskLines(p.Risks) {
		a.say("%s%s", prefix, printable(line))
	}
}

// sayNeededFlags prints the flags without which apply would refuse a plan.
func (a *app) sayNeededFlags(p *admin.Plan) {
	var flags []string
	for _, kind := range p.RiskKinds() {
		if kind.Blocks() {
			flags = append(flags, "--"+riskFlags[kind].name)
		}
	}
	if len(flags) > 0 {
		a.say("-- apply refuses this without %s.", strings.Join(flags, " "))
	}
}
