package cli

import (
	"bufio"
	"context"
	"errors"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tidings/tidings/client/wire"
	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/console/account"
	"github.com/tidings/tidings/internal/site"
	"github.com/tidings/tidings/internal/store"
	"github.com/tidings/tidings/workers"
)

func (a *app) account() *cobra.Command {
	cmd := &cobra.Command{
		Use: "account", Short: "Manage who may use the web console", Args: cobra.NoArgs,
		Example: "  tidings account add ada --admin",
		RunE:    func(*cobra.Command, []string) error { return usage("say account add, list, set, password or remove") },
	}
	cmd.AddCommand(a.accountAdd(), a.accountList(), a.accountSet(), a.accountPassword(), a.accountRemove())
	return cmd
}

// onAccounts returns an action that calls do with the installation whose accounts a file means. For a file without a site,
// it first makes the store if there is none.
func (a *app) onAccounts(do func(ctx context.Context, in store.Installation, args []string) error) action {
	return func(cmd *cobra.Command, args []string) error {
		ctx := cmd.Context()
		file, err := a.load()
		if err != nil {
			return err
		}
		in, err := site.OpenInstallation(ctx, file, workers.Engines)
		if err != nil {
			return err
		}
		defer in.Close()
		err = in.Store.CheckFormat(ctx)
		if errors.Is(err, store.ErrNotApplied) && len(file.Sites()) == 0 {
			err = in.Store.Migrate(ctx)
		}
		if err != nil {
			return err
		}
		return do(ctx, in.Store, args)
	}
}

// onAccount returns an action that calls do with the account name in the argument. It reports bad input as a usage error.
func (a *app) onAccount(do func(ctx context.Context, accounts account.Manager, name string) error) action {
	return a.onAccounts(func(ctx context.Context, in store.Installation, args []string) error {
		err := do(ctx, account.New(in), args[0])
		_, unmatched := errors.AsType[*account.UnmatchedError](err)
		switch {
		case errors.Is(err, account.ErrUnknown):
			return usage("%v; see: tidings account list", err)
		case unmatched, errors.Is(err, account.ErrName), errors.Is(err, account.ErrWeak), errors.Is(err, store.ErrTaken):
			return usage("%v", err)
		}
		return err
	})
}

// rightsFlags declares the flags for an account's rights, and returns a function that builds the account from them.
func rightsFlags(cmd *cobra.Command) func(name string) (account.Account, error) {
	admin := cmd.Flags().Bool("admin", false, "may change things, and see records' contents")
	contents := cmd.Flags().Bool("contents", false, "a viewer who may see records' contents")
	within := cmd.Flags().String("scope", "", "sees only this `scope` and those below it")
	tasks := cmd.Flags().StringSlice("task", nil, "sees only the task of the hub with this `name`; may be repeated")
	return func(name string) (account.Account, error) {
		scope, err := wire.ParseScope(*within)
		if err != nil {
			return account.Account{}, usage("--scope: %v", err)
		}
		if scope == "" && cmd.Flags().Changed("scope") {
			return account.Account{}, usage("--scope is empty; name a scope, or leave the flag out to mean everything")
		}
		limited := cmd.Flags().Changed("task")
		if limited && (len(*tasks) == 0 || slices.Contains(*tasks, "")) {
			return account.Account{}, usage("--task is empty; name a task, or leave the flag out to mean all")
		}
		return account.Account{Name: name, Admin: *admin, Contents: *contents, Scope: scope, Limited: limited, Tasks: *tasks}, nil
	}
}

// passwordFlag declares --password-stdin. The function that it returns calls set with the password on standard input,
// or else with a random one, which it prints. No flag takes a password, as other users of the machine can read a command line.
func (a *app) passwordFlag(cmd *cobra.Command) func(set func(password string) error) error {
	given := cmd.Flags().Bool("password-stdin", false, "read the password from standard input, instead of generating one")
	return func(set func(string) error) error {
		if *given {
			line, err := bufio.NewReader(io.LimitReader(config.TextReader(cmd.InOrStdin()), 4096)).ReadString('\n')
			if err != nil && !errors.Is(err, io.EOF) {
				return err
			}
			return set(strings.TrimRight(line, "\r\n"))
		}
		password := account.NewPassword()
		if err := set(password); err != nil {
			return err
		}
		a.tell("The password, shown only now:")
		a.say("%s", password)
		return nil
	}
}

func (a *app) accountAdd() *cobra.Command {
	cmd := &cobra.Command{
		Use: "add NAME", Short: "Make an account, and print its password", Args: cobra.ExactArgs(1),
		Example: "  tidings account add ada --admin\n  tidings account add bo --admin --task billing\n" +
			"  tidings account add wuhou-office --scope 5101/07 --contents",
	}
	rights := rightsFlags(cmd)
	withPassword := a.passwordFlag(cmd)
	cmd.RunE = a.onAccount(func(ctx context.Context, accounts account.Manager, name string) error {
		user, err := rights(name)
		if err != nil {
			return err
		}
		return withPassword(func(password string) error { return accounts.Add(ctx, author(), user, password) })
	})
	return cmd
}

func (a *app) accountSet() *cobra.Command {
	cmd := &cobra.Command{
		Use: "set NAME", Short: "Replace an account's rights with those that the flags give", Args: cobra.ExactArgs(1),
		Example: "  tidings account set wuhou-office --scope 5101/07 --admin",
	}
	rights := rightsFlags(cmd)
	cmd.RunE = a.onAccount(func(ctx context.Context, accounts account.Manager, name string) error {
		user, err := rights(name)
		if err != nil {
			return err
		}
		if err := accounts.SetRights(ctx, author(), user); err != nil {
			return err
		}
		a.say("%s", account.Describe(user))
		return nil
	})
	return cmd
}

func (a *app) accountPassword() *cobra.Command {
	cmd := &cobra.Command{
		Use: "password NAME", Short: "Give an account a new password, end its sessions and unlock it", Args: cobra.ExactArgs(1),
		Example: "  tidings account password ada\n  tidings account password ada --password-stdin < secret.txt",
	}
	withPassword := a.passwordFlag(cmd)
	cmd.RunE = a.onAccount(func(ctx context.Context, accounts account.Manager, name string) error {
		return withPassword(func(password string) error { return accounts.SetPassword(ctx, author(), name, password) })
	})
	return cmd
}

func (a *app) accountRemove() *cobra.Command {
	return &cobra.Command{
		Use: "remove NAME", Short: "Delete an account, and end its sessions", Args: cobra.ExactArgs(1),
		Example: "  tidings account remove ada",
		RunE: a.onAccount(func(ctx context.Context, accounts account.Manager, name string) error {
			return accounts.Remove(ctx, author(), name)
		}),
	}
}

func (a *app) accountList() *cobra.Command {
	return &cobra.Command{
		Use: "list", Short: "List the accounts with their rights", Args: cobra.NoArgs,
		Example: "  tidings account list",
		RunE: a.onAccounts(func(ctx context.Context, in store.Installation, _ []string) error {
			all, err := in.Accounts().List(ctx)
			if err != nil {
				return err
			}
			for _, user := range all {
				a.say("%s", account.Describe(user))
			}
			if len(all) == 0 {
				a.tell("There is no account. Make one with: tidings account add NAME --admin")
			}
			return nil
		}),
	}
}
