package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"
)

// untilSignalled returns a context that ends when the process is asked to stop, or loses its terminal.
// Commands then stop their compilers, and training writes a checkpoint.
func untilSignalled() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	if !signal.Ignored(syscall.SIGHUP) { // as it is under nohup
		signal.Notify(signals, syscall.SIGHUP)
	}
	go func() {
		<-signals
		// A second Ctrl-C ends the process at once. A second SIGHUP must not, since a terminal that closes
		// sends two. Nor must a message to a tee that the same signal has ended.
		signal.Reset(os.Interrupt, syscall.SIGTERM)
		signal.Ignore(syscall.SIGPIPE)
		cancel()
	}()
	return ctx
}
