package cli

import (
	"context"
	"io"
	"slices"

	"github.com/spf13/cobra"

	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/setup/acl"
	"github.com/tidings/tidings/internal/site"
	"github.com/tidings/tidings/workers"
)

func (a *app) acl() *cobra.Command {
	var passwords bool
	cmd := &cobra.Command{
		Use: "acl mosquitto|emqx", Short: "Print the broker's rules, or its accounts, from the grants",
		Long: "Only the hub's account (mqtt.username) may publish. A grant reads its entities' topics and the markers of its scope,\n" +
			"with its name as the username and its token as the password. All else is denied. The output covers every hub.",
		Example: "  tidings acl mosquitto > acl\n  tidings acl mosquitto --accounts > passwords\n  tidings acl emqx > acl.conf\n" +
			"  tidings acl emqx --accounts > users.csv",
		ValidArgs: []string{"mosquitto", "emqx"}, Args: cobra.MatchAll(cobra.ExactArgs(1), cobra.OnlyValidArgs),
		RunE: func(cmd *cobra.Command, args []string) error {
			file, err := a.load()
			if err != nil {
				return err
			}
			accounts, err := a.brokerAccounts(cmd.Context(), file)
			if err != nil {
				return err
			}
			if own := accounts[0]; own.Password == "" {
				const remedy = "the hub has no password at the broker; set mqtt.username to %q, and mqtt.password"
				if passwords {
					return usage(remedy, own.Name)
				}
				a.tell("warning: "+remedy, own.Name)
			}
			var text string
			emqx := args[0] == "emqx"
			switch {
			case emqx && passwords:
				text = acl.EMQXUsers(accounts)
			case emqx:
				text = acl.EMQXRules(accounts)
			case passwords:
				text, err = acl.MosquittoPasswords(accounts)
			default:
				text = acl.MosquittoRules(accounts)
			}
			if err != nil {
				return err
			}
			_, err = io.WriteString(a.out, text)
			return err
		},
	}
	cmd.Flags().BoolVar(&passwords, "accounts", false, "print the accounts with hashed passwords, in place of the rules")
	return cmd
}

// brokerAccounts returns the accounts of the file's hubs and of the console's tasks, or of the hub that --hub names.
func (a *app) brokerAccounts(ctx context.Context, file *config.File) ([]acl.Account, error) {
	stored, err := appliedHubs(ctx, file)
	if err != nil {
		a.tell("warning: the store cannot be read, so this leaves out the console's tasks and a relay's shared records (%v)", err)
	}
	hubs := acl.FileHubs(file, stored)
	if len(hubs) == 0 {
		return nil, &config.Error{Problems: []string{file.Locate("", "has no hub; run this with the hub's config")}}
	}
	var refs []siteRef
	for _, h := range hubs {
		def := h.File.Hub
		refs = append(refs, siteRef{name: def.Name})
		isApplied := slices.ContainsFunc(stored, func(s acl.Hub) bool { return s.File.Hub.Name == def.Name })
		if def.Follow != nil && !isApplied {
			a.tell("warning: the rules of %s leave out shared records, which consumers then read from the feed; "+
				"run this again after tidings apply", def.Name)
		}
	}
	if _, err := a.narrow(refs); err != nil {
		return nil, err
	}
	access, err := acl.Combine(hubs)
	if err != nil {
		return nil, err
	}
	for _, warning := range access.Warnings {
		a.tell("warning: %s", warning)
	}
	if a.hub != "" {
		access = access.Only(a.hub)
	}
	return access.Accounts(), nil
}

func appliedHubs(ctx context.Context, file *config.File) ([]acl.Hub, error) {
	in, err := site.OpenInstallation(ctx, file, workers.Engines)
	if err != nil {
		return nil, err
	}
	defer in.Close()
	return acl.AppliedHubs(ctx, in)
}
