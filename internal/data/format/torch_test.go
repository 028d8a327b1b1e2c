package format

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/latte/latte/internal/judge/testenv"
)

// testdata/torch_files.py writes the samples.
func sampleArrays(t *testing.T, name string) Arrays {
	t.Helper()
	arrays, err := DecodeArchive(readSample(t, name))
	if err != nil {
		t.Fatal(name, err)
	}
	return arrays
}

func TestTorchFiles(t *testing.T) {
	wanted := sampleArrays(t, "torch.npz")
	for _, file := range []string{"plain.pth", "checkpoint.pth", "old.pth"} {
		saved := sampleArrays(t, file)
		if !slices.Equal(saved.Names(), wanted.Names()) || kindOf(readSample(t, file)) != Archive {
			t.Errorf("%s has %v", file, saved.Names())
		}
		for _, name := range wanted.Names() {
			want, _ := wanted.ArrayIn(nil, name)
			if got, err := saved.ArrayIn(nil, name); err != nil || !slices.Equal(got.Shape, want.Shape) || !slices.Equal(got.Floats(), want.Floats()) {
				t.Errorf("%s: %s is %v, %v; want %v", file, name, got, err, want)
			}
		}
	}
}

func TestTorchRefusals(t *testing.T) {
	odd := sampleArrays(t, "odd.pth")
	for name, want := range map[string]string{"G.sparse": "it is sparse", "G.complex": "ComplexFloatStorage", "G.negated": "negated"} {
		_, err := odd.ArrayIn(nil, name)
		testenv.WantError(t, err, name, want)
	}
	if a, err := odd.ArrayIn(nil, "G.wide"); err != nil || a.At(23) != 23 {
		t.Errorf("got %v, %v", a, err)
	}
	_, err := DecodeArchive(readSample(t, "module.pth"))
	testenv.WantError(t, err, "model.state_dict()")
	for _, file := range []string{"plain.pth", "old.pth"} {
		content := readSample(t, file)
		for _, size := range []int{100, 500, len(content) - 1} {
			_, err := DecodeArchive(content[:size])
			testenv.WantError(t, err, "truncated")
		}
	}
}

// oldTorch returns a file in the old format, around a pickled object. Its storage "0" holds the bytes 1 to 4.
func oldTorch(object string) []byte {
	return []byte("\x80\x02" + torchMagic + ".N.N." + object + ".]U\x010a.\x04\x00\x00\x00\x00\x00\x00\x00\x01\x02\x03\x04")
}

// pickledView has one axis. Its arguments are pickled integers.
func pickledView(offset, size, stride string) string {
	return "ctorch._utils\n_rebuild_tensor\n((U\x07storagectorch\nByteStorage\nU\x010U\x03cpuK\x04NtQ" + offset + size + "\x85" + stride + "\x85tR"
}

var soundView = pickledView("K\x01", "K\x02", "K\x02")

func TestStateDictOfPython2(t *testing.T) {
	saved, err := DecodeArchive(oldTorch("ccollections\nOrderedDict\n]](U\x01w" + soundView + "ea\x85R"))
	if err != nil {
		t.Fatal(err)
	}
	if a, err := saved.ArrayIn(nil, "w"); err != nil || !slices.Equal(a.Floats(), []float64{2, 4}) {
		t.Errorf("got %v, %v", a, err)
	}
}

func TestNothingInAPickleRuns(t *testing.T) {
	mark := filepath.Join(t.TempDir(), "mark")
	saved, err := DecodeArchive(oldTorch("}(U\x01acos\nmkdir\nV" + mark + "\n\x85RU\x01w" + soundView + "u"))
	if _, absent := os.Stat(mark); err != nil || absent == nil || !slices.Equal(saved.Names(), []string{"w"}) {
		t.Errorf("got %v, %v; and the mark: %v", saved, err, absent)
	}
}

func TestTorchLimits(t *testing.T) {
	const huge = "J\xff\xff\xff\x7f"
	for _, c := range [][2]string{
		{"\x8e\xff\xff\xff\xff\xff\x00\x00\x00", "truncated"},
		{"ctorch._utils\n_rebuild_tensor\n)R", "damaged"},
		{strings.Repeat("N", maxOpcodes), "instructions"},
		{"}q\x00(" + strings.Repeat("U\x01ah\x00", 9) + "u", "limit of 1048576 items"},
		{pickledView("K\x00", huge, "K\x00"), "limit of 16777216 elements"},
		{pickledView("K\x00", "K\x02", huge), "does not fit"},
		{pickledView("K\x04", "K\x01", "K\x01"), "does not fit"},
		{pickledView("K\x03", "K\x02", "J\xff\xff\xff\xff"), "does not fit"},
	} {
		saved, err := DecodeArchive(oldTorch(c[0]))
		if err == nil {
			_, err = saved.ArrayIn(nil, "tensor")
		}
		testenv.WantError(t, err, c[1])
	}
}

func FuzzTorch(f *testing.F) {
	f.Add(readSample(f, "old.pth"))
	f.Add(readSample(f, "odd.pth"))
	f.Add(oldTorch(soundView))
	f.Fuzz(func(t *testing.T, data []byte) {
		saved, err := DecodeArchive(data)
		if err != nil {
			return
		}
		for _, name := range saved.Names() {
			if a, err := saved.ArrayIn(nil, name); err == nil && len(a.Data) != a.Len()*a.DType.Size() {
				t.Errorf("shape %v has %d bytes", a.Shape, len(a.Data))
			}
		}
	})
}
