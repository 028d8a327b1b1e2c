package format

import (
	"encoding/binary"
	"fmt"
	"io"
	"strings"

	"github.com/latte/latte/internal/data/array"
	"github.com/latte/latte/internal/data/storage"
)

// WriteNPYFile writes a as a .npy file, atomically.
func WriteNPYFile(path string, a array.Array) error {
	return storage.Replace(path, 0o666, func(w io.Writer) error { return WriteNPY(w, a) })
}

// WriteNPY writes a in version 1 of the .npy format.
func WriteNPY(w io.Writer, a array.Array) error {
	stored := storage.ScalarOf(a.DType)
	if err := storage.CheckSize(a.Shape, a.Len()*stored.Size(), len(a.Data)); err != nil {
		return err
	}
	var sizes strings.Builder
	for _, size := range a.Shape {
		fmt.Fprintf(&sizes, "%d, ", size)
	}
	order := '<'
	if stored.Size() == 1 {
		order = '|' // As NumPy writes it: one byte has no order.
	}
	header := fmt.Sprintf("{'descr': '%c%s', 'fortran_order': False, 'shape': (%s), }", order, typeCode(stored), sizes.String())
	const prefix, alignment = len(npyMagic) + 4, 64
	header += strings.Repeat(" ", alignment-1-(prefix+len(header))%alignment) + "\n"
	start := binary.LittleEndian.AppendUint16([]byte(npyMagic+"\x01\x00"), uint16(len(header)))
	if _, err := w.Write(append(start, header...)); err != nil {
		return err
	}
	_, err := w.Write(a.Data)
	return err
}

func typeCode(t storage.Scalar) string {
	for code, stored := range npyTypes {
		if stored == t {
			return code
		}
	}
	return ""
}
