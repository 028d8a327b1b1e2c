package main

import (
	"github.com/spf13/cobra"

	"github.com/latte/latte/internal/frontend/netfile"
)

func schemaCommand(c *cli) *cobra.Command {
	return &cobra.Command{
		Use:   "schema",
		Short: "Print a JSON Schema of net.yaml, for editors",
		Args:  cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			_, err := c.stdout.Write(netfile.Schema())
			return err
		},
	}
}
