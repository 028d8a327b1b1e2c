package main

import (
	"github.com/spf13/cobra"

	"github.com/latte/latte/internal/frontend/netfile"
)

func evalCommand(c *cli) *cobra.Command {
	cmd := &cobra.Command{Use: "eval MODEL", Short: "Print the loss and accuracy on the test data, or a language model's perplexity", Annotations: shared}
	model := c.addModel(cmd)
	language, file := model.addContext(cmd), cmd.Flags().String("text", "", "score a language model on the whole of `FILE`")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		switch {
		case *file != "":
			return language.perplexity(cmd.Context(), args[0], *file)
		case isTextModel(args[0]) && !netfile.IsConverted(nil, args[0]):
			return usagef("a text model has no test data: name a file with --text")
		case language.context > 0:
			return usagef("--context goes with --text")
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
