package data

import (
	"bytes"
	"fmt"
	"image"
	"image/png"
	"math"
	"os"
	"path/filepath"
	"reflect"
	"runtime"
	"slices"
	"testing"

	"github.com/latte/latte/internal/data/array"
	"github.com/latte/latte/internal/data/format"
	"github.com/latte/latte/internal/judge/testenv"
	"github.com/latte/latte/ir"
)

func open(t testing.TB, learned Learned, inputs ...Input) *Set {
	t.Helper()
	s, err := Open(inputs, learned)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = s.Close() })
	return s
}

func wantAll(t *testing.T, s *Set, want ...[]float64) {
	t.Helper()
	arrays, err := s.All()
	if err != nil {
		t.Fatal(err)
	}
	for i, a := range arrays {
		if !slices.EqualFunc(a.Floats(), want[i], func(x, y float64) bool { return math.Abs(x-y) < 1e-6 }) {
			t.Errorf("input %d is %v, want %v", i, a.Floats(), want[i])
		}
	}
}

func inMemory[T array.Element](values []T, shape ...int) Source {
	return Source{Array: new(array.Of(values, shape...))}
}

func TestScalingPerChannel(t *testing.T) {
	source := inMemory([]uint8{2, 4, 6, 8}, 1, 4)
	source.Scale, source.Mean, source.Std = []float64{0.5}, []float64{1, 2}, []float64{1, 4}
	wantAll(t, open(t, nil, Input{"x", []int{2, 2}, ir.F32, source}), []float64{0, 1, 0.25, 0.5})
}

func TestStandardizingDoesNotCancel(t *testing.T) {
	source := inMemory([]float32{30000, 7, 30001, 7, 30002, 7, 30003, 7}, 4, 2)
	source.Standardize = true
	z := 1 / math.Sqrt(5)
	wantAll(t, open(t, nil, Input{"x", []int{-1}, ir.F32, source}), []float64{-3 * z, 0, -z, 0, z, 0, 3 * z, 0})
}

func tableInputs(path string) []Input {
	return []Input{
		{"x", []int{1}, ir.F32, Source{File: path, Standardize: true, Missing: "drop"}},
		{"y", nil, ir.I64, Source{File: path, Columns: []string{"kind"}, Missing: "drop"}},
	}
}

const learnedVersion1 = `{"version":1,"inputs":{"x":{"columns":[{"name":"mass"}],"mean":[20],"std":[10],"scales_floats":true},` +
	`"y":{"labels":["cat","dog"],"columns":[{"name":"kind","categories":["cat","dog"]}]}}}`

func TestTableIsLearnedAndReused(t *testing.T) {
	dir := t.TempDir()
	train := open(t, nil, tableInputs(testenv.Write(t, dir, "train.csv", "kind,mass\ndog,30\nNA,1000\ncat,NA\ncat,10\n"))...)
	wantAll(t, train, []float64{1, -1}, []float64{1, 0})
	if encoded, err := train.Learned().Encode(); encoded != learnedVersion1 || train.Dropped() != 2 {
		t.Errorf("dropped %d and learned %s, %v", train.Dropped(), encoded, err)
	}
	testenv.WantError(t, train.CheckRange("y", 0, 1), `train.csv:2: class 1 ("dog") of "cat", "dog" is out of range`)

	learned, err := DecodeLearned(learnedVersion1)
	if err != nil {
		t.Fatal(err)
	}
	test := testenv.Write(t, dir, "test.csv", "mass;id;kind\n25,0;7;dog\n")
	wantAll(t, open(t, learned, tableInputs(test)...), []float64{0.5}, []float64{1})
	wantAll(t, open(t, learned, Input{"x", []int{1}, ir.F32, Source{File: test}}), []float64{0.5})
	for encoded, want := range map[string]string{
		`{"version":2,"inputs":[]}`: "version 2", `{"inputs":{}}`: "damaged", `{"version":1,"inputs":{"x":{"std":[0]}}}`: `input "x" is damaged`,
	} {
		_, err = DecodeLearned(encoded)
		testenv.WantError(t, err, want)
	}
}

func TestOtherDataIsScaledAsTheTrainingDataWas(t *testing.T) {
	pixels, floats := inMemory([]uint8{4, 8}, 2), inMemory([]float32{4, 8}, 2)
	scaled := func(s Source, scale, mean []float64) Source {
		s.Scale, s.Mean = scale, mean
		return s
	}
	half, one := []float64{0.5}, []float64{1}
	for _, c := range []struct {
		train, test Source
		want        []float64
		warnings    int
	}{
		{scaled(pixels, half, one), pixels, []float64{1, 3}, 0},
		{scaled(floats, half, one), floats, []float64{1, 3}, 0},
		{scaled(pixels, half, one), floats, []float64{4, 8}, 1},
		{scaled(pixels, half, one), scaled(floats, one, nil), []float64{3, 7}, 0},
	} {
		encoded, err := open(t, nil, Input{"x", nil, ir.F32, c.train}).Learned().Encode()
		if err != nil {
			t.Fatal(err)
		}
		learned, err := DecodeLearned(encoded)
		if err != nil {
			t.Fatal(err)
		}
		test := open(t, learned, Input{"x", nil, ir.F32, c.test})
		if wantAll(t, test, c.want); len(test.Warnings()) != c.warnings {
			t.Errorf("%s: the warnings are %q", encoded, test.Warnings())
		}
	}
}

const learnedPicturesVersion1 = `{"version":1,"inputs":{"x":{"scale":[0.5],"mean":[0,1,2],"channels_last":true,"resize":4,"bgr":true}}}`

func TestPictureOptionsAreLearned(t *testing.T) {
	dir, shape := t.TempDir(), []int{2, 1, 3}
	writePicture(t, dir, "cat/a.png", 5, 30)
	train := open(t, nil, Input{"x", shape, ir.F32, Source{File: dir, Scale: []float64{0.5}, Mean: []float64{0, 1, 2}, Resize: 4, BGR: true}})
	if encoded, err := train.Learned().Encode(); encoded != learnedPicturesVersion1 {
		t.Errorf("learned %s, %v", encoded, err)
	}
	learned, err := DecodeLearned(learnedPicturesVersion1)
	if err != nil {
		t.Fatal(err)
	}
	for _, source := range []Source{{File: dir}, inMemory(bytes.Repeat([]byte{30}, 6), 1, 2, 1, 3)} {
		test := open(t, learned, Input{"x", shape, ir.F32, source})
		if wantAll(t, test, []float64{15, 14, 13, 15, 14, 13}); !reflect.DeepEqual(test.Learned(), learned) {
			t.Errorf("read with %+v", test.Learned())
		}
	}
}

func TestErrors(t *testing.T) {
	table := testenv.Write(t, t.TempDir(), "t.csv", "a,b\n1,2\n2.5,300\n")
	cube := inMemory(make([]float32, 12), 1, 2, 2, 3)
	for want, inputs := range map[string][]Input{
		`"x" has 1 rows in the array, but input "y" has 2`: {{"x", []int{12}, ir.F32, cube}, {"y", []int{2}, ir.F32, Source{File: table}}},
		"an item is [2 2 3], but the input's is [5]":       {{"x", []int{5}, ir.F32, cube}},
		"transpose":                            {{"x", []int{3, 2, 2}, ir.F32, cube}},
		"no rows":                              {{"x", nil, ir.F32, inMemory([]float32{}, 0)}},
		"each row gives 2 values":              {{"x", []int{3}, ir.F32, Source{File: table}}},
		`; a gives 2: "1", "2.5"`:              {{"x", []int{2}, ir.F32, Source{File: table, OneHot: []string{"a"}}}},
		"t.csv:3: 2.5 is not a whole number":   {{"x", []int{2}, ir.I64, Source{File: table}}},
		"t.csv:3: value 300 is out of range":   {{"x", nil, ir.U8, Source{File: table, Columns: []string{"b"}}}},
		"are for float inputs":                 {{"x", nil, ir.I64, Source{File: table, Standardize: true}}},
		"`bgr` is for a picture":               {{"x", []int{2}, ir.F32, Source{File: table, BGR: true}}},
		"mean has 3 numbers":                   {{"x", []int{2}, ir.F32, Source{File: table, Mean: []float64{1, 2, 3}}}},
		"cannot be 0":                          {{"x", []int{2}, ir.F32, Source{File: table, Std: []float64{0}}}},
		"no pictures found":                    {{"x", nil, ir.I64, Source{File: t.TempDir()}}},
		`input "x": open absent: no such file`: {{"x", nil, ir.F32, Source{File: "absent"}}},
	} {
		_, err := Open(inputs, nil)
		testenv.WantError(t, err, want)
	}
	labels := open(t, nil, Input{"y", nil, ir.I64, inMemory([]int64{0, 9, -1}, 3)})
	testenv.WantError(t, labels.CheckRange("y", 0, 10), `input "y": the array: row 2: value -1 is out of range: it must be from 0 to 9`)
}

func writePicture(t *testing.T, dir, name string, side int, shade uint8) {
	var encoded bytes.Buffer
	picture := &image.Gray{Pix: bytes.Repeat([]byte{shade}, side*side), Stride: side, Rect: image.Rect(0, 0, side, side)}
	if err := png.Encode(&encoded, picture); err != nil {
		t.Fatal(err)
	}
	testenv.Write(t, dir, name, encoded.Bytes())
}

func TestFolderOfPictures(t *testing.T) {
	spillPast(t, 0)
	defer func(kept int) { keptPictures = kept }(keptPictures)
	for _, keptPictures = range []int{0, 1000} {
		dir := t.TempDir()
		writePicture(t, dir, "dog/more/a.PNG", 5, 30)
		writePicture(t, dir, "cat/b.png", 3, 20)
		testenv.Write(t, dir, "cat/._b.png", "not a picture")
		testenv.Write(t, dir, "cat/Thumbs.db", "not a picture")
		pictures := Input{"x", []int{2, 1, 3}, ir.F32, Source{File: dir, Mean: []float64{0, 1, 2}}}
		classes := Input{"y", nil, ir.I64, Source{File: dir}}
		s := open(t, nil, pictures, classes)
		wantAll(t, s, []float64{20, 19, 18, 20, 19, 18, 30, 29, 28, 30, 29, 28}, []float64{0, 1})
		if got := s.Learned()["y"].Labels; !slices.Equal(got, []string{"cat", "dog"}) {
			t.Errorf("labels %v", got)
		}
		wantAll(t, open(t, Learned{"y": {Labels: []string{"ant", "dog", "cat"}}}, classes), []float64{2, 1})
		_, err := Open([]Input{classes}, Learned{"y": {Labels: []string{"cats", "dog"}}})
		testenv.WantError(t, err, `"cat" is none of the 2 known classes`)

		testenv.Write(t, dir, "dog/z.jpg", "not a picture")
		if s, err = Open([]Input{pictures}, nil); err == nil {
			_, err = s.All()
		}
		testenv.WantError(t, err, "z.jpg: not a PNG, JPEG", "missing: drop")

		testenv.Write(t, dir, "cat/a.png", "")
		pictures.Source.Missing = "drop"
		s = open(t, nil, pictures, classes)
		wantAll(t, s, []float64{20, 19, 18, 20, 19, 18, 30, 29, 28, 30, 29, 28}, []float64{0, 1})
		if got, want := s.DescribeDropped(), "2 of 4 pictures cannot be read, and are left out; the first is "+dir+"/cat/a.png"; got != want {
			t.Errorf("got %q", got)
		}
	}
}

func TestFolderOfMixedDepthsAndNames(t *testing.T) {
	defer func(kept int) { keptPictures = kept }(keptPictures)
	var deep bytes.Buffer
	if err := png.Encode(&deep, &image.Gray16{Pix: []uint8{1, 0}, Stride: 2, Rect: image.Rect(0, 0, 1, 1)}); err != nil {
		t.Fatal(err)
	}
	dir := t.TempDir()
	writePicture(t, dir, "cat/a", 1, 20)
	testenv.Write(t, dir, "cat/b.jfif", deep.Bytes())
	for _, keptPictures = range []int{0, 1000} {
		wantAll(t, open(t, nil, Input{"x", []int{1, 1}, ir.F32, Source{File: dir}}), []float64{20, 256.0 / 257})
		wantAll(t, open(t, nil, Input{"x", []int{1, 2}, ir.I32, Source{File: dir}}), []float64{20, 20, 256, 256})
	}
}

func TestValuesPastFloat32(t *testing.T) {
	table := testenv.Write(t, t.TempDir(), "t.csv", "a\n1\n-1e39\n")
	_, err := Open([]Input{{"x", nil, ir.F32, Source{File: table}}}, nil)
	testenv.WantError(t, err, "t.csv:3: -1e+39 is too large for float32")
	wantAll(t, open(t, nil, Input{"x", nil, ir.F32, Source{File: table, Scale: []float64{1e-39}}}), []float64{0, -1})
	wantAll(t, open(t, nil, Input{"x", nil, ir.F64, Source{File: table}}), []float64{1, -1e39})
	_, err = open(t, nil, Input{"x", nil, ir.F32, inMemory([]float64{math.Inf(1), 1e39}, 2)}).All()
	testenv.WantError(t, err, "row 1: 1e+39 is too large")
}

func TestDataThatShrinks(t *testing.T) {
	path := filepath.Join(t.TempDir(), "x.npy")
	if err := format.WriteNPYFile(path, array.New(ir.F32, 8, 4096)); err != nil {
		t.Fatal(err)
	}
	s := open(t, nil, Input{"x", []int{4096}, ir.F32, Source{File: path}})
	batches, err := s.Train(t.Context(), Order{Batch: 2})
	if err != nil {
		t.Fatal(err)
	}
	defer batches.Close()
	err = os.Truncate(path, 200)
	for step := 0; err == nil && step <= buffers; step++ {
		_, err = batches.Next()
	}
	testenv.WantError(t, err, `input "x"`, "x.npy: the file changed")
}

func TestPenguins(t *testing.T) {
	path := testenv.Shared(t, "tables", "penguins.csv")
	s := open(t, nil,
		Input{"x", []int{10}, ir.F32, Source{File: path, OneHot: []string{"island", "sex"}, Standardize: true, Missing: "drop"}},
		Input{"y", nil, ir.I64, Source{File: path, Columns: []string{"species"}}})
	if got := fmt.Sprint(s.Len(), s.Learned()["y"].Labels); got != "333 [Adelie Chinstrap Gentoo]" {
		t.Errorf("got %s", got)
	}
}

func TestFashionMNISTStaysBytes(t *testing.T) {
	dir := testenv.File(t, "/usr/share/datasets/fashion-mnist")
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	s := open(t, nil,
		Input{"x", []int{1, 28, 28}, ir.F32, Source{File: filepath.Join(dir, "train-images-idx3-ubyte.gz"), Scale: []float64{1.0 / 255}}},
		Input{"y", nil, ir.I64, Source{File: filepath.Join(dir, "train-labels-idx1-ubyte.gz")}})
	runtime.ReadMemStats(&after)
	if bytes, err := after.TotalAlloc-before.TotalAlloc, s.CheckRange("y", 0, 10); s.Len() != 60000 || bytes > 55e6 || err != nil {
		t.Errorf("%d rows took %d bytes: %v", s.Len(), bytes, err)
	}
}

func TestGreyPicturesSettleAnOpenChannel(t *testing.T) {
	arrays, err := open(t, nil, Input{"x", []int{-1, -1, -1}, ir.F32, inMemory(make([]uint8, 6), 1, 2, 3)}).All()
	if err != nil || !reflect.DeepEqual(arrays[0].Shape, []int{1, 1, 2, 3}) {
		t.Errorf("got %v, %v", arrays, err)
	}
}

func TestIntegersCannotKeepADroppedRow(t *testing.T) {
	table := testenv.Write(t, t.TempDir(), "t.csv", "kind,mass\ndog,30\nNA,10\n")
	_, err := open(t, nil, tableInputs(table)[1]).Aligned()
	testenv.WantError(t, err, "t.csv:3: the row lacks a value")
}
