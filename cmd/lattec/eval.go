package main

import "github.com/spf13/cobra"

func evalCommand(c *cli) *cobra.Command {
	cmd := &cobra.Command{Use: "eval MODEL", Short: "Print the loss and accuracy on the test data"}
	model := c.addModel(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		net, err := model.load(args[0])
		if err != nil {
			return err
		}
		scores, err := net.Evaluate(cmd.Context())
		if err != nil {
			return err
		}
		result := object{"loss": number(scores.Loss), "items": scores.Items}
		addMetrics(result, scores)
		return c.report(result, func(p *page) { p.linef("test: %s, on %d items", scoresText(scores), scores.Items) })
	}
	return cmd
}
