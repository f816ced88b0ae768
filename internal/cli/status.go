package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tidings/tidings/internal/site"
	"github.com/tidings/tidings/internal/site/status"
)

func (a *app) status() *cobra.Command {
	var asJSON, check bool
	cmd := &cobra.Command{
		Use: "status", Short: "Show backlog, lag, parked records and the reason for any stall", Args: cobra.NoArgs,
		Long: "Show the state of the hub, the subscribers and the servers that they need.\n\n" +
			"With --check, also look at every table of the source and the targets, and exit with 1 unless all is well.\n" +
			"Changes that have been in flight for less than " + status.MaxHealthyLag.String() + " pass; tidings wait waits for them.",
		Example: "  tidings status\n  tidings status --json\n  tidings wait && tidings status --check",
		RunE: a.onSelection(func(ctx context.Context, sel selection, _ []string) error {
			if asJSON && len(sel.sites) > 1 {
				return a.showStatusList(ctx, sel, check)
			}
			return a.eachWithSubscribers(ctx, sel, nil, func(ctx context.Context, a *app, s *site.Site, _ []string) error {
				return a.showStatus(ctx, s, asJSON, check)
			})
		}),
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	cmd.Flags().BoolVar(&check, "check", false, "exit with 1 unless all is well, and say why")
	return cmd
}

// siteStatus is an item of what status --json prints for several sites.
type siteStatus struct {
	Name   string         `json:"name"`
	Status *status.Status `json:"status,omitzero"`
	Error  string         `json:"error,omitempty"` // why there is no status
}

func (a *app) showStatusList(ctx context.Context, sel selection, check bool) error {
	list := make([]siteStatus, len(sel.sites))
	err := a.eachSite(ctx, sel.sites, func(ctx context.Context, _ *app, ref siteRef) error {
		item := &list[slices.Index(sel.sites, ref)]
		item.Name = ref.name
		err := sel.withSite(ctx, ref, applied, func(s *site.Site) error {
			current, err := readStatus(ctx, s, check)
			item.Status = &current
			return err
		})
		if err != nil {
			item.Status = nil
			item.Error = err.Error()
		}
		if err != nil || !check {
			return err
		}
		return concernsError(item.Status.Concerns())
	})
	return errors.Join(err, sayJSON(a, list))
}

func readStatus(ctx context.Context, s *site.Site, check bool) (status.Status, error) {
	if check {
		return status.ReadWith(ctx, s, status.Thorough)
	}
	return status.ReadWith(ctx, s, status.Normal)
}

func (a *app) showStatus(ctx context.Context, s *site.Site, asJSON, check bool) error {
	current, err := readStatus(ctx, s, check)
	if err != nil {
		return err
	}
	if asJSON {
		err = sayJSON(a, current)
	} else {
		printStatus(a.say, current)
	}
	if err != nil || !check {
		return err
	}
	return concernsError(current.Concerns())
}

// concernsListed is how many concerns status --check names.
const concernsListed = 20

// concernsError returns nil if there are no concerns.
func concernsError(concerns []status.Concern) error {
	if len(concerns) == 0 {
		return nil
	}
	lines := []string{"not all is well:"}
	for _, c := range concerns[:min(len(concerns), concernsListed)] {
		lines = append(lines, printable(c.String()))
	}
	if len(concerns) > concernsListed {
		lines = append(lines, fmt.Sprintf("and %d more", len(concerns)-concernsListed))
	}
	return errors.New(strings.Join(lines, "\n  "))
}
