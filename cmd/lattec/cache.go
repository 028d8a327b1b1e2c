package main

import (
	"maps"
	"slices"

	"github.com/spf13/cobra"

	"github.com/latte/latte/internal/message"
	"github.com/latte/latte/runtime"
)

func cacheCommand(c *cli) *cobra.Command {
	action := func(verb string, find func(kinds ...string) ([]runtime.CacheEntry, error)) func(*cobra.Command, []string) error {
		return func(_ *cobra.Command, kinds []string) error {
			dir, err := runtime.CacheDir()
			if err != nil {
				return err
			}
			if err := c.warnOfAbsentKinds(kinds); err != nil {
				return err
			}
			entries, err := find(kinds...)
			if err != nil {
				return err
			}
			return c.reportCache(dir, verb, entries)
		}
	}
	list := action("holds", runtime.ListCache)
	cmd := &cobra.Command{Use: "cache", Short: "List or clean the cache of compiled kernels", Args: cobra.NoArgs, RunE: list}
	cmd.AddCommand(
		&cobra.Command{Use: "list [KIND...]", Short: "Count the cache's entries", RunE: list},
		&cobra.Command{Use: "clean [KIND...]", Aliases: []string{"clear"}, Short: "Remove the cache's entries", RunE: action("is rid of", runtime.CleanCache)},
	)
	return cmd
}

// warnOfAbsentKinds keeps a mistyped kind from passing for an empty one.
func (c *cli) warnOfAbsentKinds(kinds []string) error {
	if len(kinds) == 0 {
		return nil
	}
	entries, err := runtime.ListCache()
	if err != nil {
		return err
	}
	var present []string
	for _, e := range entries {
		present = append(present, e.Kind)
	}
	present = slices.Compact(present)
	for _, kind := range kinds {
		if !slices.Contains(present, kind) {
			c.notef("warning: the cache has nothing of the kind %q%s; its kinds are %q", kind, message.DidYouMean(kind, present), present)
		}
	}
	return nil
}

func (c *cli) reportCache(dir, verb string, entries []runtime.CacheEntry) error {
	type tally struct {
		Entries int   `json:"entries"`
		Bytes   int64 `json:"bytes"`
	}
	var bytes int64
	kinds := map[string]tally{}
	for _, e := range entries {
		kinds[e.Kind] = tally{kinds[e.Kind].Entries + 1, kinds[e.Kind].Bytes + e.Bytes}
		bytes += e.Bytes
	}
	return c.report(object{"dir": dir, "entries": len(entries), "bytes": bytes, "kinds": kinds}, func(p *page) {
		p.linef("%s %s %d entries, %s", dir, verb, len(entries), message.Bytes(bytes))
		for _, kind := range slices.Sorted(maps.Keys(kinds)) {
			p.row("  "+kind, kinds[kind].Entries, message.Bytes(kinds[kind].Bytes))
		}
	})
}
