package cli

import "github.com/spf13/cobra"

func (a *app) starting() []*cobra.Command { return []*cobra.Command{a.demo(), a.init(), a.rules()} }
