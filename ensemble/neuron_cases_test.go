package ensemble_test

import (
	"math"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/latte/latte"
	"github.com/latte/latte/ensemble"
	"github.com/latte/latte/internal/data/array"
	"github.com/latte/latte/internal/data/format"
	"github.com/latte/latte/internal/data/storage"
	"github.com/latte/latte/internal/frontend"
	"github.com/latte/latte/internal/frontend/netfile"
	"github.com/latte/latte/internal/ir"
	"github.com/latte/latte/internal/judge/testenv"
)

// neuronCase is a folder with a net of neurons, its weights, an input, and the output that PyTorch gives.
type neuronCase struct {
	*testing.T
	dir string
}

func (c neuronCase) check(err error) {
	c.Helper()
	if err != nil {
		c.Fatal(err)
	}
}

func (c neuronCase) array(name string) array.Array {
	data, err := os.ReadFile(filepath.Join(c.dir, name))
	c.check(err)
	a, err := format.DecodeNPY(data)
	c.check(err)
	return a
}

func (c neuronCase) weight(file, name string) array.Array {
	data, err := os.ReadFile(filepath.Join(c.dir, file+".safetensors"))
	c.check(err)
	weights, err := storage.DecodeSafetensors(data)
	c.check(err)
	a, err := weights.Array(name)
	c.check(err)
	return a
}

func (c neuronCase) evaluate() []float64 {
	file, err := netfile.Read(filepath.Join(c.dir, "net.yaml"))
	c.check(err)
	source, err := ensemble.Source(file.Net)
	c.check(err)
	x := c.array("in/x.npy")
	g, err := source.Lower(frontend.Request{Batch: x.Shape[0]})
	c.check(err)
	values := map[*ir.Tensor][]float64{g.Inputs[0]: x.Floats()}
	for _, p := range g.Params {
		stored := c.weight("weights", p.Tensor.Name())
		if !slices.Equal(stored.Shape, p.Tensor.Shape()) {
			c.Fatalf("%s has shape %v, want %v", p.Tensor.Name(), p.Tensor.Shape(), stored.Shape)
		}
		values[p.Tensor] = stored.Floats()
	}
	y, err := ir.NewEvaluator(g.Program, func(t *ir.Tensor) []float64 { return values[t] }).Values(g.Outputs[0].Tensor)
	c.check(err)
	return y
}

// checkTraining trains with compiled code, and compares how far each weight has moved.
func (c neuronCase) checkTraining() {
	net, err := latte.Load(filepath.Join(c.dir, "net.yaml"), latte.WithWeights(filepath.Join(c.dir, "weights.safetensors")))
	c.check(err)
	defer func() { c.check(net.Close()) }()
	trainer, err := net.NewTrainer(c.Context())
	c.check(err)
	defer func() { c.check(trainer.Close()) }()
	_, err = trainer.Fit(c.Context())
	c.check(err)
	for _, name := range trainer.Params() {
		got, err := trainer.Param(name)
		c.check(err)
		before, want := c.weight("weights", name).Floats(), c.weight("trained", name).Floats()
		var missed, moved float64
		for i, x := range latte.Values[float32](got) {
			missed, moved = math.Hypot(missed, float64(x)-want[i]), math.Hypot(moved, want[i]-before[i])
		}
		if !(missed <= 2e-3*moved+1e-6) {
			c.Errorf("%s should have moved by %v, and is %v away", name, moved, missed)
		}
	}
}

func TestNeuronCases(t *testing.T) {
	dirs, err := filepath.Glob(filepath.Join(testenv.Shared(t, "cases", "neurons"), "*"))
	if err != nil || len(dirs) == 0 {
		t.Fatal("no cases", err)
	}
	for _, dir := range dirs {
		t.Run(filepath.Base(dir), func(t *testing.T) {
			c := neuronCase{t, dir}
			got, want := c.evaluate(), c.array("want/y.npy").Floats()
			if !slices.EqualFunc(got, want, func(x, y float64) bool { return math.Abs(x-y) <= 1e-5*(1+math.Abs(y)) }) {
				t.Errorf("got %v, want %v", got, want)
			}
			c.checkTraining()
		})
	}
}
