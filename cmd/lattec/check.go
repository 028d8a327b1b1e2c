package main

import (
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/latte/latte"
)

func checkCommand(c *cli) *cobra.Command {
	cmd := &cobra.Command{Use: "check MODEL", Short: "Hold compiled code against the reference evaluator, and gradients against finite differences"}
	model := c.addModel(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		net, err := model.load(args[0])
		if err != nil {
			return err
		}
		findings, err := net.Check(cmd.Context())
		if err != nil {
			return err
		}
		failed := slices.DeleteFunc(slices.Clone(findings), latte.Finding.Passed)
		var rows []object
		for _, f := range findings {
			rows = append(rows, object{"subject": f.Subject, "against": f.Against, "error": number(f.Error), "tolerance": f.Tolerance, "passed": f.Passed()})
		}
		err = c.report(object{"passed": len(failed) == 0, "findings": rows}, func(p *page) { printFindings(p, findings) })
		if len(failed) > 0 {
			return fmt.Errorf("%d of %d checks failed, first the %s against %s",
				len(failed), len(findings), printable(failed[0].Subject), failed[0].Against)
		}
		return err
	}
	return cmd
}

func printFindings(p *page, findings []latte.Finding) {
	p.row("RESULT", "SUBJECT", "AGAINST", "ERROR", "TOLERANCE")
	for _, f := range findings {
		result := "ok"
		if !f.Passed() {
			result = "FAILED"
		}
		p.row(result, f.Subject, f.Against, fmt.Sprintf("%.1e", f.Error), fmt.Sprintf("%.0e", f.Tolerance))
	}
}
