package cli

import (
	"context"
	"io"

	"github.com/spf13/cobra"

	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/setup/acl"
)

func (a *app) acl() *cobra.Command {
	var passwords bool
	cmd := &cobra.Command{
		Use: "acl mosquitto|emqx", Short: "Print the broker's rules, or its accounts, from the grants",
		Long: "Only the hub's account (mqtt.username) may publish. A grant reads its entities' topics and the markers of its scope,\n" +
			"with its name as the username and its token as the password. All else is denied.",
		Example: "  tidings acl mosquitto > acl\n  tidings acl mosquitto --accounts > passwords\n  tidings acl emqx > acl.conf\n" +
			"  tidings acl emqx --accounts > users.csv",
		ValidArgs: []string{"mosquitto", "emqx"}, Args: cobra.MatchAll(cobra.ExactArgs(1), cobra.OnlyValidArgs),
		RunE: func(cmd *cobra.Command, args []string) error {
			file, err := config.Load(a.path)
			if err != nil {
				return err
			}
			var shared []string
			if file.Hub != nil && file.Hub.Follow != nil && !passwords {
				shared, err = appliedShared(cmd.Context(), file)
				if err != nil {
					a.tell("warning: these rules leave out shared records, which consumers then read from the feed; "+
						"run this again after tidings apply (%v)", err)
				}
			}
			accounts, err := acl.Accounts(file, shared...)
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

// appliedShared returns the entities that the latest revision shares.
func appliedShared(ctx context.Context, file *config.File) (shared []string, err error) {
	s, err := openStoredSite(ctx, file)
	if err != nil {
		return nil, err
	}
	defer s.Close()
	revision, err := s.Revisions().Latest(ctx)
	if err != nil {
		return nil, err
	}
	for _, e := range revision.Entities {
		if e.Shared {
			shared = append(shared, e.Name)
		}
	}
	return shared, nil
}
