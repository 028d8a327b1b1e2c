package main

import (
	"github.com/spf13/cobra"

	"github.com/latte/latte"
	"github.com/latte/latte/internal/message"
)

func devicesCommand(c *cli) *cobra.Command {
	return &cobra.Command{
		Use:   "devices",
		Short: "List what this machine offers, and why a back end is unavailable",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			devices := latte.Devices(cmd.Context())
			return c.report(object{"devices": devices}, func(p *page) {
				p.row("BACK END", "NUMBER", "DEVICE", "FREE MEMORY", "COMPILER")
				for _, d := range devices {
					if d.Problem == "" {
						p.row(d.Backend, d.Index, d.Name, message.Bytes(d.Memory), d.Compiler)
					}
				}
				for _, d := range devices {
					if d.Problem != "" {
						p.linef("%s is unavailable: %s", d.Backend, d.Problem)
					}
				}
			})
		},
	}
}
