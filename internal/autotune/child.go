package autotune

import (
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/latte/latte/internal/device/host"
)

const forever = time.Duration(math.MaxInt64)

// child is this program, started again as a worker.
type child struct {
	command  *exec.Cmd
	scratch  string // its temporary folder, which holds its standard error
	pipes    []*os.File
	requests *gob.Encoder
	replies  *gob.Decoder
}

func startChild() (_ *child, err error) {
	program, err := os.Executable()
	if err != nil {
		return nil, err
	}
	kernels, err := host.DefaultCache()
	if err != nil {
		return nil, err
	}
	c := &child{command: exec.Command(program, workerArgument)}
	if c.scratch, err = os.MkdirTemp("", "latte-trials-"); err != nil {
		return nil, err
	}
	theirIn, ourOut, inErr := os.Pipe()
	ourIn, theirOut, outErr := os.Pipe()
	log, logErr := os.Create(c.log())
	defer closeAll(theirIn, theirOut, log)
	c.pipes, c.requests, c.replies = []*os.File{ourOut, ourIn}, gob.NewEncoder(ourOut), gob.NewDecoder(ourIn)
	c.command.Env = append(os.Environ(), "LATTE_CACHE_DIR="+kernels.Dir(), "TMPDIR="+c.scratch)
	c.command.ExtraFiles, c.command.Stderr = []*os.File{theirIn, theirOut}, log
	// In a group of its own it is spared Ctrl-C, and can be ended along with its compilers.
	c.command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	_, greetErr := ourOut.WriteString(greeting)
	if err = errors.Join(inErr, outErr, logErr, greetErr); err == nil {
		err = c.command.Start()
	}
	if err != nil {
		return nil, errors.Join(err, c.stop())
	}
	return c, nil
}

func closeAll(files ...*os.File) {
	for _, f := range files {
		_ = f.Close()
	}
}

func (c *child) log() string { return filepath.Join(c.scratch, "stderr") }

// ask waits for the answer to a request. After an error the child must be stopped.
func (c *child) ask(ctx context.Context, patience time.Duration, q request) (reply, error) {
	answered := make(chan reply, 1)
	go func() {
		var a reply
		if c.requests.Encode(q) != nil || c.replies.Decode(&a) != nil {
			log, _ := os.ReadFile(c.log())
			cause, _, _ := strings.Cut(strings.TrimSpace(string(log)), "\n")
			a = reply{Failure: strings.TrimSuffix("it crashed: "+cause, ": ")}
		}
		answered <- a
	}()
	select {
	case a := <-answered:
		if a.Failure != "" {
			return reply{}, errors.New(a.Failure)
		}
		return a, nil
	case <-time.After(patience):
		return reply{}, fmt.Errorf("it hung for %s", patience.Round(time.Second))
	case <-ctx.Done():
		return reply{}, ctx.Err()
	}
}

// stop does nothing to nil.
func (c *child) stop() error {
	if c == nil {
		return nil
	}
	closeAll(c.pipes...)
	if p := c.command.Process; p != nil {
		// The worker ends when its pipe closes, once it has stopped its compilers.
		force := time.AfterFunc(2*exitGrace, func() { _ = syscall.Kill(-p.Pid, syscall.SIGKILL) })
		_ = c.command.Wait()
		force.Stop()
	}
	return os.RemoveAll(c.scratch)
}
