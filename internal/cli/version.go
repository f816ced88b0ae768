package cli

import (
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"
)

// Version is set by the linker in a release. Otherwise the version is the one that Go recorded.
var Version string

func build() string {
	if info, ok := debug.ReadBuildInfo(); ok && Version == "" {
		return info.Main.Version
	}
	return Version
}

func (a *app) version() *cobra.Command {
	return &cobra.Command{
		Use: "version", Short: "Name this build", Args: cobra.NoArgs, Example: "  tidings version",
		Run: func(*cobra.Command, []string) {
			a.say("tidings %s (%s, %s/%s)", build(), runtime.Version(), runtime.GOOS, runtime.GOARCH)
		},
	}
}
