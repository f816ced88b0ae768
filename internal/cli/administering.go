package cli

import "github.com/spf13/cobra"

func (a *app) administering() []*cobra.Command { return []*cobra.Command{a.account()} }
