package cli

import (
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"
)

// Version is set by the linker in a release. Otherwise the version is the one that Go recorded.
var Version string

func (a *app) version() *cobra.Command {
	return &cobra.Command{
		Use: "version", Short: "Name this build", Args: cobra.NoArgs, Example: "  tidings version",
		Run: func(*cobra.Command, []string) {
			version := Version
			if info, ok := debug.ReadBuildInfo(); ok && version == "" {
				version = info.Main.Version
			}
			a.say("tidings %s (%s, %s/%s)", version, runtime.Version(), runtime.GOOS, runtime.GOARCH)
		},
	}
}
