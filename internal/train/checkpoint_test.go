package train

import (
	"bytes"
	"os"
	"path/filepath"
	"reflect"
	"testing"

	"github.com/latte/latte/internal/data/array"
	"github.com/latte/latte/internal/judge/testenv"
)

const sample = "testdata/v1.checkpoint"

var sampleAt = Position{Step: 12, Seed: 1<<64 - 1, Loss: 0.25, runState: runState{Solver: "sgd", Batch: 4, Rows: 10, Shuffle: true}}

func sampleArrays(w, momentum float32) map[string]array.Array {
	return map[string]array.Array{"w": array.Of([]float32{w}, 1), "$momentum/w": array.Of([]float32{momentum}, 1)}
}

func TestCheckpoints(t *testing.T) {
	fresh := filepath.Join(t.TempDir(), "checkpoint")
	if err := writeCheckpoint(fresh, sampleArrays(1.5, -2), sampleAt, nil); err != nil {
		t.Fatal(err)
	}
	for _, path := range []string{sample, fresh} {
		arrays := sampleArrays(0, 0)
		at, err := readCheckpoint(path, arrays, sampleAt.runState)
		if err != nil || at != sampleAt || arrays["w"].At(0) != 1.5 || arrays["$momentum/w"].At(0) != -2 {
			t.Errorf("%s: got %v, %v and %v", path, at, arrays, err)
		}
	}
}

func TestVersion2(t *testing.T) {
	want, fresh := sampleAt, filepath.Join(t.TempDir(), "checkpoint")
	want.Pending, want.Accumulate, want.Averages, want.KeepsBest, want.Best = 2, 3, true, true, Record{8, 0.1, Criterion{"hits", true}}
	all := func(x float32) map[string]array.Array {
		arrays := sampleArrays(x, x)
		for _, name := range []string{"$best/w", "$ema/w", "$grad_sum/w"} {
			arrays[name] = array.Of([]float32{2 * x}, 1)
		}
		return arrays
	}
	if err := writeCheckpoint(fresh, all(1), want, nil); err != nil {
		t.Fatal(err)
	}
	for _, path := range []string{"testdata/v2.checkpoint", fresh} {
		arrays := all(0)
		if at, err := readCheckpoint(path, arrays, want.runState); err != nil || at != want || !reflect.DeepEqual(arrays, all(1)) {
			t.Errorf("%s: got %v, %v and %v", path, at, arrays, err)
		}
	}
	if sampleAt.version() != 1 || want.version() != 2 {
		t.Errorf("the versions are %d and %d", sampleAt.version(), want.version())
	}
}

func TestBadCheckpointChangesNothing(t *testing.T) {
	content, err := os.ReadFile(sample)
	if err != nil {
		t.Fatal(err)
	}
	edit := func(from, to string) []byte { return bytes.Replace(content, []byte(from), []byte(to), 1) }
	for want, damaged := range map[string][]byte{
		"version 7":      edit(`\"version\":1`, `\"version\":7`),
		"damaged":        edit(`\"step\":12`, `\"step\":-2`),
		"no checkpoint":  edit("latte.checkpoint", "other.checkpoint"),
		"batch 8":        edit(`\"batch\":4`, `\"batch\":8`),
		`it lacks "w"`:   edit(`"w"`, `"v"`),
		"bad.checkpoint": content[:len(content)-1],
	} {
		arrays := sampleArrays(0, 0)
		_, err := readCheckpoint(testenv.Write(t, t.TempDir(), "bad.checkpoint", damaged), arrays, sampleAt.runState)
		testenv.WantError(t, err, want)
		if arrays["w"].At(0) != 0 || arrays["$momentum/w"].At(0) != 0 {
			t.Errorf("%s: the arrays changed", want)
		}
	}
}
