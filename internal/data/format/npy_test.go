package format

import (
	"archive/zip"
	"bytes"
	"errors"
	"reflect"
	"slices"
	"testing"

	reference "codeberg.org/sbinet/npyio/npy"

	"github.com/latte/latte/internal/data/array"
	"github.com/latte/latte/internal/judge/testenv"
	"github.com/latte/latte/ir"
)

func file(descr, fortran, shape, body string) []byte {
	header := "{'descr': " + descr + ", 'fortran_order': " + fortran + ", 'shape': " + shape + ", }\n"
	return []byte(npyMagic + "\x01\x00" + string([]byte{byte(len(header)), 0}) + header + body)
}

var fortranFile = file("'>i2'", "True", "(2L, 1L, 3L)", "\x00\x01\x00\x04\x00\x02\x00\x05\x00\x03\x00\x06")

func wantSample(t *testing.T, a array.Array, err error) {
	t.Helper()
	if err != nil || !slices.Equal(a.Shape, []int{2, 1, 3}) || !slices.Equal(a.Floats(), []float64{1, 2, 3, 4, 5, 6}) {
		t.Errorf("got %v, %v", a, err)
	}
}

func TestBigEndianFortranOrder(t *testing.T) {
	a, err := DecodeNPY(fortranFile)
	wantSample(t, a, err)
}

func TestRoundTrip(t *testing.T) {
	for dtype := ir.F32; dtype <= ir.Bool; dtype++ {
		for _, shape := range [][]int{{}, {3}, {2, 0}, {2, 3}} {
			want, encoded := array.New(dtype, shape...), new(bytes.Buffer)
			for i := range want.Len() {
				want.Set(i, float64(i+1))
			}
			if err := WriteNPY(encoded, want); err != nil {
				t.Fatal(err)
			}
			if got, err := DecodeNPY(encoded.Bytes()); !reflect.DeepEqual(got, want) {
				t.Errorf("got %v, %v; want %v", got, err, want)
			}
		}
	}
}

func TestAnotherReaderAgrees(t *testing.T) {
	var encoded bytes.Buffer
	var got []float32
	want := []float32{1.5, -2, 3, 4}
	if err := errors.Join(WriteNPY(&encoded, array.Of(want, 2, 2)), reference.Read(&encoded, &got)); err != nil || !slices.Equal(got, want) {
		t.Errorf("got %v, %v", got, err)
	}
}

func TestTypesAreSpelledAsNumPyDoes(t *testing.T) {
	for dtype, want := range map[ir.DType]string{ir.U8: "'|u1'", ir.Bool: "'|b1'", ir.I32: "'<i4'"} {
		var encoded bytes.Buffer
		if err := WriteNPY(&encoded, array.New(dtype, 1)); err != nil || !bytes.Contains(encoded.Bytes(), []byte(want)) {
			t.Errorf("%v: wrote %q, %v", dtype, encoded.Bytes(), err)
		}
	}
}

func TestNPYErrors(t *testing.T) {
	for want, data := range map[string][]byte{
		"pickled":        file("'|O'", "False", "(1,)", ""),
		"strings":        file("'<U3'", "False", "(1,)", ""),
		"named fields":   file("[('a', '<f4')]", "False", "(1,)", ""),
		"truncated":      file("'<f4'", "False", "(1000000, 1000000)", ""),
		"is not a size":  file("'<f4'", "False", "(n,)", ""),
		"needs descr":    file("'<f4'", "Maybe", "(1,)", ""),
		"version 9":      []byte(npyMagic + "\x09\x00\x00\x00\x00\x00"),
		"limit is 65536": []byte(npyMagic + "\x02\x00\xff\xff\xff\xff"),
	} {
		_, err := DecodeNPY(data)
		testenv.WantError(t, err, want)
	}
}

func archiveOf(t testing.TB, add func(*zip.Writer) error) []byte {
	var encoded bytes.Buffer
	w := zip.NewWriter(&encoded)
	if err := errors.Join(add(w), w.Close()); err != nil {
		t.Fatal(err)
	}
	return encoded.Bytes()
}

func sampleArchive(t testing.TB, method uint16) []byte {
	return archiveOf(t, func(w *zip.Writer) error {
		member, err := w.CreateHeader(&zip.FileHeader{Name: "x.npy", Method: method})
		if err == nil {
			_, err = member.Write(fortranFile)
		}
		return err
	})
}

func firstArray(data []byte) (array.Array, error) {
	z, err := DecodeArchive(data)
	if err != nil {
		return array.Array{}, err
	}
	return z.ArrayIn(nil, z.Names()[0])
}

func TestArchive(t *testing.T) {
	for _, method := range []uint16{zip.Store, zip.Deflate} {
		data := sampleArchive(t, method)
		a, err := firstArray(data)
		wantSample(t, a, err)
		_, err = firstArray(data[:len(data)/2])
		testenv.WantError(t, err, "truncated")
		data[60]++
		_, err = firstArray(data)
		testenv.WantError(t, err, "damaged")
	}
}

func TestArchiveBomb(t *testing.T) {
	_, err := firstArray(archiveOf(t, func(w *zip.Writer) error {
		_, err := w.CreateRaw(&zip.FileHeader{Name: "x.npy", Method: zip.Deflate, UncompressedSize64: 1 << 40})
		return err
	}))
	testenv.WantError(t, err, "more than the limit")
}

func FuzzNPY(f *testing.F) {
	f.Add(fortranFile)
	f.Add(sampleArchive(f, zip.Store))
	f.Add(sampleArchive(f, zip.Deflate))
	f.Fuzz(func(t *testing.T, data []byte) {
		for _, decode := range []func([]byte) (array.Array, error){DecodeNPY, firstArray} {
			if a, err := decode(data); err == nil && len(a.Data) != a.Len()*a.DType.Size() {
				t.Errorf("shape %v has %d bytes", a.Shape, len(a.Data))
			}
		}
	})
}
