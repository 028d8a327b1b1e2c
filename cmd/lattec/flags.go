package main

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/latte/latte"
	"github.com/latte/latte/internal/message"
)

// suggestFlag adds the nearest flag to the error of an unknown one.
func suggestFlag(cmd *cobra.Command, err error) error {
	unknown, is := errors.AsType[*pflag.NotExistError](err)
	if !is {
		return err
	}
	var known []string
	cmd.Flags().VisitAll(func(f *pflag.Flag) {
		if !f.Hidden {
			known = append(known, "--"+f.Name)
		}
	})
	return fmt.Errorf("%w%s", err, message.DidYouMean(unknown.GetSpecifiedName(), known))
}

// refuseEmptyFlags keeps a script's unset variable, as in --weights "$W", from passing for no flag at all.
func refuseEmptyFlags(cmd *cobra.Command) (err error) {
	cmd.Flags().Visit(func(f *pflag.Flag) {
		if list, is := f.Value.(pflag.SliceValue); f.Value.String() == "" || is && slices.Contains(list.GetSlice(), "") {
			err = usagef("--%s is empty: give it a value, or leave it out", f.Name)
		}
	})
	return err
}

// choice is a flag that takes one of some words.
type choice struct {
	value string
	words []string
}

func (c *choice) String() string { return c.value }
func (c *choice) Type() string   { return strings.Join(c.words, "|") }

func (c *choice) Set(word string) error {
	if !slices.Contains(c.words, word) {
		return fmt.Errorf("use one of %s", strings.Join(c.words, ", "))
	}
	c.value = word
	return nil
}

func addChoice(cmd *cobra.Command, name, initial, usage string, words ...string) *choice {
	c := &choice{initial, words}
	cmd.Flags().Var(c, name, usage)
	_ = cmd.RegisterFlagCompletionFunc(name, cobra.FixedCompletions(words, cobra.ShellCompDirectiveNoFileComp))
	return c
}

// count is a flag that takes a positive integer. It is 0 if it was not given.
type count int

func (c *count) String() string { return strconv.Itoa(int(*c)) }
func (c *count) Type() string   { return "N" }

func (c *count) Set(text string) error {
	n, err := strconv.ParseInt(text, 10, 32)
	if err != nil || n < 1 {
		return errors.New("use a whole number from 1 to 2147483647")
	}
	*c = count(n)
	return nil
}

// span is a flag that takes a time above zero.
type span time.Duration

func (s *span) String() string { return time.Duration(*s).String() }
func (s *span) Type() string   { return "TIME" }

func (s *span) Set(text string) error {
	d, err := time.ParseDuration(text)
	if err != nil || d <= 0 {
		return errors.New("use a time above zero, such as 60s")
	}
	*s = span(d)
	return nil
}

func addSpan(cmd *cobra.Command, name string, initial time.Duration, usage string) *time.Duration {
	cmd.Flags().Var((*span)(&initial), name, usage)
	return &initial
}

// addMode adds --mode, and returns a function that gives its value.
func addMode(cmd *cobra.Command) func() latte.Mode {
	mode := addChoice(cmd, "mode", "infer", "the kind of step", "infer", "train", "feed")
	return func() latte.Mode {
		return map[string]latte.Mode{"infer": latte.Infer, "train": latte.Train, "feed": latte.Feed}[mode.value]
	}
}
