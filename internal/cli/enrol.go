package cli

import (
	"cmp"
	"context"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/setup/enrol"
	"github.com/tidings/tidings/internal/setup/sheet"
	"github.com/tidings/tidings/internal/store"
)

// enrolment is what the flags of enrol ask for.
type enrolment struct {
	entry          string // the hub's entry of "hubs"; empty for "hub"
	folder         string
	addresses      enrol.Addresses
	codes          enrol.Codes
	sheet          sheet.Options
	rotate, revoke []string
	evolve         bool
}

func (a *app) enrol() *cobra.Command {
	var e enrolment
	cmd := &cobra.Command{
		Use: "enrol [FILE.xlsx|FILE.csv] --out DIR", Aliases: []string{"enroll"}, Args: cobra.MaximumNArgs(1),
		Short: "Make grants, tokens and ready configs from a list of schools",
		Long: "Enrol reads an .xlsx or CSV file with a column \"scope\", or with the hub's scope columns, and perhaps \"name\", " +
			"\"grant\" and \"entities\".\n" +
			"It writes DIR/grants.yaml for the hub to include, and DIR/sites/GRANT.yaml for each school. A repeat keeps the tokens.\n\n" +
			"Spreadsheets strip 07 to 7. So each scope must be one in which the hub has records, unless --digits states the codes' widths.",
		Example: "  tidings enrol schools.xlsx --out schools --feed https://hub.example:8480 --digits 4,2,3\n" +
			"  tidings enrol --out schools --rotate 5101-07-101\n  tidings enrol --out schools --revoke 5101-07-102",
		RunE: func(cmd *cobra.Command, args []string) error {
			switch {
			case e.folder == "":
				return usage("name the folder for the grants and configs with --out")
			case len(args)+len(e.rotate)+len(e.revoke) == 0:
				return usage("name an .xlsx or CSV file, or a grant to --rotate or --revoke")
			case e.codes.AsWritten && len(e.codes.Digits) > 0:
				return usage("give --digits or --as-written, not both")
			case slices.ContainsFunc(e.codes.Digits, func(n int) bool { return n < 0 || n > 60 }):
				return usage("--digits takes widths from 1 to 60, or 0 for a level whose codes may be any text")
			case !isPublic(e.addresses.Feed, "http", "https"),
				!isPublic(e.addresses.Broker, "tcp", "mqtt", "ssl", "tls", "mqtts", "ws", "wss"):
				return usage("every school gets these URLs, so write them without a user, as in --feed " +
					"https://hub.example:8480 --mqtt mqtts://hub.example:8883")
			}
			file, err := a.load()
			if err != nil {
				return err
			}
			part, err := a.filePart(file)
			if err != nil {
				return err
			}
			if len(file.Hubs) > 0 {
				e.entry = part.Hub.Name
			}
			var schools []enrol.School
			if len(args) > 0 {
				e.codes.Published = func() ([]wire.Scope, error) { return publishedScopes(cmd.Context(), part) }
				schools, err = a.readSchools(args[0], e, part.Hub)
				if err != nil {
					return err
				}
			}
			return a.saveEnrolment(e, part.Hub, schools)
		},
	}
	addSheetFlags(cmd, &e.sheet)
	flags := cmd.Flags()
	flags.StringVar(&e.folder, "out", "", "the `folder` that keeps the grants and the configs")
	flags.StringVar((*string)(&e.addresses.Feed), "feed", "", "the feed's `URL` as the schools reach it; remembered in the folder")
	flags.StringVar((*string)(&e.addresses.Broker), "mqtt", "", "the broker's `URL`, likewise; without one the schools only pull")
	flags.IntSliceVar(&e.codes.Digits, "digits", nil, "each level's `width`, such as 4,2,3; shorter codes get their zeros back")
	flags.BoolVar(&e.codes.AsWritten, "as-written", false, "take the codes as they are written, unchecked")
	flags.BoolVar(&e.evolve, "evolve", false, "let the listed grants cover entities that evolve, with columns that nobody has reviewed")
	flags.StringSliceVar(&e.rotate, "rotate", nil, "give this `grant` a new token")
	flags.StringSliceVar(&e.revoke, "revoke", nil, "remove this `grant`, and keep it out of later runs")
	return cmd
}

// isPublic reports whether an address is empty, or has one of the schemes and no credentials.
func isPublic(address config.URL, schemes ...string) bool {
	u, err := url.Parse(string(address))
	return address == "" || err == nil && u.User == nil && u.Host != "" && slices.Contains(schemes, u.Scheme)
}

// publishedScopes asks only the store, so the source and the broker may be down.
func publishedScopes(ctx context.Context, file *config.File) ([]wire.Scope, error) {
	st, err := store.New(file.Store)
	if err != nil {
		return nil, err
	}
	defer st.Close()
	s, err := st.FindSite(ctx, file.Definitions)
	if err != nil {
		return nil, err
	}
	return s.Records().Scopes(ctx)
}

func (a *app) readSchools(path string, e enrolment, hub *config.Hub) ([]enrol.School, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, usage("%v", err)
	}
	defer func() { _ = file.Close() }()
	list, err := enrol.Read(file, e.sheet, hub, e.codes)
	if err != nil {
		return nil, sheetProblems(path, err)
	}
	a.warnSkipped(path, list.Skipped)
	return list.Schools, nil
}

func (a *app) saveEnrolment(e enrolment, hub *config.Hub, schools []enrol.School) error {
	registry, err := enrol.Open(e.folder)
	if err != nil {
		return err
	}
	defer registry.Close()
	if err := registry.BelongTo(e.entry); err != nil {
		return usage("%v", err)
	}
	saved, err := registry.Addresses()
	if err != nil {
		return err
	}
	result, err := registry.Enrol(schools, hub)
	if err != nil {
		return usage("%v", err)
	}
	if e.evolve {
		registry.AllowEvolving(schools)
	}
	for _, name := range e.rotate {
		if err := registry.Rotate(name); err != nil {
			return usage("%v", err)
		}
	}
	for _, name := range e.revoke {
		if err := registry.Revoke(name); err != nil {
			return usage("%v", err)
		}
	}
	addresses := enrol.Addresses{Feed: cmp.Or(e.addresses.Feed, saved.Feed), Broker: cmp.Or(e.addresses.Broker, saved.Broker)}
	if addresses.Feed == "" {
		addresses.Feed = "${FEED}"
		a.tell("warning: without --feed, each school must set FEED to the feed's URL")
	}
	if err := registry.Save(hub, addresses); err != nil {
		return err
	}

	if len(schools) > 0 {
		a.say("%s: %d new, %d changed, %d as before.", count(len(schools), "school"), len(result.Added), len(result.Changed),
			len(result.Kept))
		a.sayGrants("With another scope or other entities", result.Changed)
		a.sayGrants("Left out, as they are in "+enrol.RevokedFile, result.Revoked)
		a.sayGrants("Not on this list, and kept until you --revoke them", result.Unlisted)
	}
	a.sayGrants("With a new token", e.rotate)
	a.sayGrants("Revoked", e.revoke)
	a.say("Each school's config is in %s.", filepath.Join(e.folder, enrol.SitesFolder))
	a.say("With %s under \"include\" in %s, run tidings apply, and load tidings acl into the broker.",
		filepath.Join(e.folder, enrol.GrantsFile), a.path)
	return nil
}

func (a *app) sayGrants(title string, names []string) {
	const listed = 10
	if len(names) > listed {
		a.say("%s: %s and %d more", title, strings.Join(names[:listed], ", "), len(names)-listed)
	} else if len(names) > 0 {
		a.say("%s: %s", title, strings.Join(names, ", "))
	}
}
