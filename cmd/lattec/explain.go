package main

import (
	"cmp"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/latte/latte"
	"github.com/latte/latte/internal/data/storage"
)

func explainCommand(c *cli) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "explain MODEL -o PAGE.html",
		Short:   "Write a page with the graph, the IR, and each kernel's source, schedule and time",
		Example: "  lattec explain net.yaml --mode train -o page.html",
	}
	model, mode := c.addModel(cmd), addMode(cmd)
	path := cmd.Flags().StringP("output", "o", "explain.html", "write the page to `FILE`")
	duration := addSpan(cmd, "time", time.Second/2, "how long to time the step, and then its kernels")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := pageFile.mayReplace(*path); err != nil {
			return err
		}
		net, err := model.load(args[0])
		if err != nil {
			return err
		}
		// The file is opened first, so that a bad path costs no compilation.
		var failure error
		err = storage.Replace(*path, 0o666, func(w io.Writer) error {
			failure = net.Explain(cmd.Context(), w, mode(), latte.WithDuration(*duration))
			return failure
		})
		if err != nil {
			return cmp.Or(failure, err)
		}
		return c.report(object{"file": *path}, func(p *page) { p.linef("wrote %s", printable(*path)) })
	}
	return cmd
}
