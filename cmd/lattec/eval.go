package main

import "github.com/spf13/cobra"

func evalCommand(c *cli) *cobra.Command {
	cmd := &cobra.Command{Use: "eval MODEL", Short: "Print the loss and accuracy on the test data, or a language model's perplexity", Annotations: shared}
	model := c.addModel(cmd)
	language, file := model.addContext(cmd), cmd.Flags().String("text", "", "score a language model on the whole of `FILE`")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if *file != "" {
			return language.perplexity(cmd.Context(), args[0], *file)
		}
		ranks, err := c.join(cmd)
		if err != nil {
			return err
		}
		net, err := model.load(args[0])
		if err != nil {
			return err
		}
		scores, err := net.Evaluate(cmd.Context(), ranks)
		if err != nil {
			return err
		}
		result := object{"loss": number(scores.Loss), "items": scores.Items}
		addMetrics(result, scores)
		return c.report(result, func(p *page) { p.linef("test: %s, on %d items", scoresText(scores), scores.Items) })
	}
	return cmd
}
