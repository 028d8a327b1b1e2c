package main

import (
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"
)

func versionCommand(c *cli) *cobra.Command {
	return &cobra.Command{
		Use:   "version",
		Short: "Print the version",
		Args:  cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			platform := runtime.GOOS + "/" + runtime.GOARCH
			return c.report(object{"version": version(), "go": runtime.Version(), "platform": platform}, func(p *page) {
				p.linef("lattec %s, %s, %s", version(), runtime.Version(), platform)
			})
		},
	}
}

// version returns the module's version, which the go command takes from the tag or the commit.
func version() string {
	if info, found := debug.ReadBuildInfo(); found && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}
