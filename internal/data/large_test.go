package data

import (
	"archive/zip"
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/latte/latte/internal/data/array"
	"github.com/latte/latte/internal/data/format"
	"github.com/latte/latte/internal/data/storage"
	"github.com/latte/latte/internal/judge/testenv"
	"github.com/latte/latte/ir"
)

func spillPast(t *testing.T, bytes int) {
	old := storage.SpillThreshold
	storage.SpillThreshold = bytes
	t.Cleanup(func() { storage.SpillThreshold = old })
}

const largeWidth = 4

// largeValue fits a byte in the first rows only, so that a table is widened on the way.
func largeValue(row, column int) float64 { return float64(row/8 + column) }

func gzipped(t *testing.T, content []byte) []byte {
	var packed bytes.Buffer
	w, _ := gzip.NewWriterLevel(&packed, gzip.BestSpeed)
	if _, err := w.Write(content); errors.Join(err, w.Close()) != nil {
		t.Fatal(err)
	}
	return packed.Bytes()
}

func zipped(t *testing.T, method uint16, content []byte) []byte {
	var packed bytes.Buffer
	w := zip.NewWriter(&packed)
	member, err := w.CreateHeader(&zip.FileHeader{Name: "x.npy", Method: method})
	if err == nil {
		_, err = member.Write(content)
	}
	if err := errors.Join(err, w.Close()); err != nil {
		t.Fatal(err)
	}
	return packed.Bytes()
}

// largeFiles returns the same rows in each form that cannot simply be mapped.
func largeFiles(t *testing.T, rows int) map[string][]byte {
	var table, plain bytes.Buffer
	values := array.New(ir.F32, rows, largeWidth)
	idx := binary.BigEndian.AppendUint32([]byte{0, 0, 0x0c, 2}, uint32(rows))
	idx = binary.BigEndian.AppendUint32(idx, largeWidth)
	header := fmt.Sprintf("{'descr': '>i2', 'fortran_order': True, 'shape': (%d, %d)}", rows, largeWidth)
	fortran := append([]byte{0x93, 'N', 'U', 'M', 'P', 'Y', 1, 0, byte(len(header)), 0}, header...)
	for i := range values.Len() {
		v := largeValue(i/largeWidth, i%largeWidth)
		values.Set(i, v)
		fmt.Fprintf(&table, "%v%c", v, ",,,\n"[i%largeWidth])
		idx = binary.BigEndian.AppendUint32(idx, uint32(v))
		fortran = binary.BigEndian.AppendUint16(fortran, uint16(largeValue(i%rows, i/rows)))
	}
	if err := format.WriteNPY(&plain, values); err != nil {
		t.Fatal(err)
	}
	text := "a,b,c,d\n" + table.String()
	utf16 := "\xff\xfe" + strings.Join(strings.Split(text, ""), "\x00") + "\x00"
	return map[string][]byte{
		"table": []byte(text), "gzipped CRLF table": gzipped(t, []byte(strings.ReplaceAll(text, "\n", "\r\n"))), "UTF-16 table": []byte(utf16),
		"gzipped npy": gzipped(t, plain.Bytes()), "npz": zipped(t, zip.Store, plain.Bytes()), "compressed npz": zipped(t, zip.Deflate, plain.Bytes()),
		"IDX of int32": idx, "big-endian Fortran order": fortran,
	}
}

// readLarge checks every row of a file, and returns the bytes that doing so allocated.
func readLarge(t *testing.T, path string, rows int) uint64 {
	t.Helper()
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	s := open(t, nil, Input{"x", []int{largeWidth}, ir.F64, Source{File: path}})
	batches, seen := start(t, s.Evaluate, Order{Batch: 100}), 0
	for batch, err := batches.Next(); !errors.Is(err, io.EOF); batch, err = batches.Next() {
		if err != nil {
			t.Fatal(err)
		}
		for i, v := range array.View[float64](batch.Arrays[0])[:batch.Valid*largeWidth] {
			if want := largeValue(seen+i/largeWidth, i%largeWidth); v != want {
				t.Fatalf("row %d has %v, want %v", seen+i/largeWidth, v, want)
			}
		}
		seen += batch.Valid
	}
	runtime.ReadMemStats(&after)
	if seen != rows {
		t.Errorf("read %d rows of %d", seen, rows)
	}
	return after.TotalAlloc - before.TotalAlloc
}

func TestHeapDoesNotGrowWithTheRows(t *testing.T) {
	const rows = 5000
	spillPast(t, 1000)
	large := largeFiles(t, 10*rows)
	for name, small := range largeFiles(t, rows) {
		t.Run(name, func(t *testing.T) {
			few := readLarge(t, testenv.Write(t, t.TempDir(), "small", small), rows)
			many := readLarge(t, testenv.Write(t, t.TempDir(), "large", large[name]), 10*rows)
			if many > few+2*9*rows {
				t.Errorf("%d rows allocated %d bytes, and ten times as many %d", rows, few, many)
			}
		})
	}
}

func TestSpilledTableKeepsItsLinesAndGaps(t *testing.T) {
	spillPast(t, 0)
	path := testenv.Write(t, t.TempDir(), "t.csv", "kind;mass\r\nNA;1\r\n\r\ndog;3,5\r\nNA;1\r\nNA;1\r\ncat;1,5\r\ncat;NA\r\n")
	s := open(t, nil, tableInputs(path)...)
	wantAll(t, s, []float64{1, -1}, []float64{1, 0})
	testenv.WantError(t, s.CheckRange("y", 0, 1), `t.csv:4: class 1 ("dog")`)
	if !s.feeds[0].mapped || !strings.HasSuffix(s.FirstDropped(), "t.csv:2") {
		t.Errorf("mapped is %t, and the first row left out is %s", s.feeds[0].mapped, s.FirstDropped())
	}
	s.prefetch([]int{0, 5})
	batch, err := start(t, s.Train, Order{Batch: 2, Shuffle: true}).Next()
	if err != nil || !slices.Equal(slices.Sorted(slices.Values(batch.Arrays[0].Floats())), []float64{-1, 1}) {
		t.Errorf("got %v, %v", batch, err)
	}
}
