package main

import (
	"cmp"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/latte/latte/examples/digits"
)

func initCommand(c *cli) *cobra.Command {
	return &cobra.Command{
		Use:   "init [DIR]",
		Short: "Write the built-in example, a net with its data, to a folder (default: digits)",
		Args:  cobra.MaximumNArgs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			dir := cmp.Or(strings.Join(args, ""), "digits")
			names, err := fs.Glob(digits.FS, "*")
			if err != nil {
				return err
			}
			for _, name := range names {
				if _, err := os.Lstat(filepath.Join(dir, name)); err == nil {
					return fmt.Errorf("%s exists already, so nothing was written: name another folder", filepath.Join(dir, name))
				}
			}
			if err := os.CopyFS(dir, digits.FS); err != nil {
				return err
			}
			model := filepath.Join(dir, "net.yaml")
			return c.report(object{"model": model, "files": names}, func(p *page) {
				p.linef("Wrote %s to %s. Train it with:\n\n  lattec train %s -o %s",
					strings.Join(names, ", "), dir, model, filepath.Join(dir, "weights.safetensors"))
			})
		},
	}
}
