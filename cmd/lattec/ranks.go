package main

import (
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/latte/latte"
	"github.com/latte/latte/internal/message"
	"github.com/latte/latte/internal/train/distribute"
)

// place is this process's part in a job that a launcher has started.
type place struct {
	rank int
	// ranks is set once a command has joined the others.
	ranks *latte.Ranks
	// awaited says that the others may be waiting for this one to join.
	awaited bool
	// hidden is the standard error of a rank that prints nothing.
	hidden io.Writer
}

// shared marks the commands that ranks run together. Rank 0 runs any other alone.
var shared = map[string]string{"ranks": "shared"}

var errNotNeeded = errors.New("rank 0 runs this command alone")

// takePlace silences every rank but the first.
func (c *cli) takePlace() error {
	launch, err := distribute.Launched()
	if c.rank = launch.Rank; c.rank > 0 {
		c.hidden, c.stdout, c.stderr = c.stderr, io.Discard, io.Discard
	}
	return err
}

// speakUp lets any rank report a failure that rank 0 cannot know of.
func (c *cli) speakUp() {
	if c.hidden != nil {
		c.stderr = c.hidden
	}
}

// start is called once a command's arguments are accepted.
func (c *cli) start(cmd *cobra.Command, _ []string) error {
	if c.started = true; c.rank > 0 && cmd.Annotations["ranks"] == "" {
		return errNotNeeded
	}
	return refuseEmptyFlags(cmd)
}

// join meets the other ranks, if there are any, and returns the option that shares work with them.
func (c *cli) join(cmd *cobra.Command) (_ latte.Option, err error) {
	c.ranks, err = latte.JoinRanks(cmd.Context())
	c.awaited = err != nil
	return latte.WithRanks(c.ranks), err
}

// headStart is how long other ranks let rank 0 report a failure first. A launcher ends them all when one exits.
const headStart = 500 * time.Millisecond

// leave returns the outcome of the whole job, given this rank's.
func (c *cli) leave(err error) error {
	if errors.Is(err, errNotNeeded) {
		return nil
	}
	if c.ranks != nil {
		err = c.ranks.Leave(err)
	}
	if err != nil && c.rank > 0 {
		time.Sleep(headStart)
		if c.ranks == nil && c.started && !errors.As(err, new(usageError)) {
			c.speakUp()
			err = fmt.Errorf("rank %d: %w", c.rank, err)
		}
	}
	return err
}

// withdraw ends a job that this rank has failed to join, once the cause has been printed.
func (c *cli) withdraw() {
	if c.awaited {
		time.Sleep(headStart / 5) // The launcher drops the output that it has not yet passed on.
		distribute.Withdraw()
	}
}

// syncFlags are the flags of train that say how processes keep in step.
type syncFlags struct {
	mode   *choice
	params string
}

func addSync(cmd *cobra.Command) *syncFlags {
	cmd.Annotations = shared
	s := &syncFlags{mode: addChoice(cmd, "sync", "allreduce", "how processes keep their weights in step", "allreduce", "tree", "sharded", "async", "hogwild")}
	cmd.Flags().StringVar(&s.params, "params", "", "share the weights through `FILE`, for --sync hogwild")
	return s
}

// options joins the other ranks, unless the mode needs no MPI.
func (s *syncFlags) options(t *training, cmd *cobra.Command) ([]latte.Option, error) {
	options, hogwild := []latte.Option{latte.WithSync(s.mode.value), latte.WithSharedParams(s.params)}, s.mode.value == "hogwild"
	switch {
	case hogwild != (s.params != ""):
		return nil, usagef("--sync hogwild and --params FILE go together")
	case hogwild && t.rank > 0: // A launcher has started the workers, and the first writes the files.
		t.output, t.logDir = "", ""
		return append(options, latte.WithCheckpoints("", 0)), nil
	case hogwild:
		return options, nil
	}
	ranks, err := t.join(cmd)
	return append(options, ranks), err
}

// trafficText says where the steps' time went, or nothing if they exchanged nothing.
func trafficText(p latte.Progress) string {
	if p.Exchanged == 0 {
		return ""
	}
	return fmt.Sprintf("  compute %.3g s  communication %.3g s  %s", (p.Elapsed - p.Communication).Seconds(),
		p.Communication.Seconds(), message.Scaled(float64(p.Exchanged)/p.Elapsed.Seconds(), "B/s"))
}

// addTraffic is trafficText for JSON.
func (c *cli) addTraffic(o object, p latte.Progress) {
	if c.ranks != nil && c.ranks.Size() > 1 {
		o["ranks"] = c.ranks.Size()
	}
	if p.Exchanged > 0 {
		o["compute_seconds"], o["communication_seconds"] = (p.Elapsed - p.Communication).Seconds(), p.Communication.Seconds()
		o["bytes_per_second"] = float64(p.Exchanged) / p.Elapsed.Seconds()
	}
}
