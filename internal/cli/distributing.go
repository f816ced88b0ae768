package cli

import "github.com/spf13/cobra"

func (a *app) distributing() []*cobra.Command { return []*cobra.Command{a.acl(), a.enrol(), a.standalone()} }
