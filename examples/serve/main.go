// Command serve answers HTTP requests with a model's outputs.
//
//	go run ./examples/serve -weights w.safetensors net.yaml
//	curl localhost:8080/run -d '{"x": {"shape": [1, 3], "values": [0.5, 1, 2]}}'
//
// It listens on loopback unless -listen says otherwise, and has no authentication.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/latte/latte"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, os.Args[1:], func(address net.Addr) { log.Printf("listening on http://%s/run", address) })
	if stop(); err != nil {
		log.Fatal(err)
	}
}

// run serves until ctx is cancelled, and then lets the requests in progress finish.
func run(ctx context.Context, args []string, listening func(net.Addr)) error {
	flags := flag.NewFlagSet("serve", flag.ExitOnError)
	address := flags.String("listen", "127.0.0.1:8080", "the address to listen on")
	weights := flags.String("weights", "", "the model's weights")
	if err := flags.Parse(args); err != nil || flags.NArg() != 1 {
		return errors.New("usage: serve [-listen ADDRESS] [-weights FILE] MODEL")
	}
	network, err := latte.Load(flags.Arg(0), latte.WithWeights(*weights), latte.WithWarnings(func(w string) { log.Print(w) }))
	if err != nil {
		return err
	}
	defer func() { _ = network.Close() }()
	model, err := network.Compile(ctx)
	if err != nil {
		return err
	}
	defer func() { _ = model.Close() }()

	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", *address)
	if err != nil {
		return fmt.Errorf("cannot listen: %w", err)
	}
	listening(listener.Addr())
	mux := http.NewServeMux()
	mux.Handle("POST /run", handler{model})
	server := &http.Server{Handler: mux, ReadTimeout: 30 * time.Second}
	stopped := make(chan error, 1)
	context.AfterFunc(ctx, func() { stopped <- server.Shutdown(context.WithoutCancel(ctx)) })
	if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return <-stopped
}
