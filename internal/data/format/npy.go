package format

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/latte/latte/internal/data/array"
	"github.com/latte/latte/internal/data/storage"
)

// maxNPYHeader is the limit on the bytes of a header.
const maxNPYHeader = 1 << 16

const npyMagic = "\x93NUMPY"

var npyTypes = map[string]storage.Scalar{
	"f2": storage.F16, "f4": storage.F32, "f8": storage.F64,
	"i1": storage.I8, "i2": storage.I16, "i4": storage.I32, "i8": storage.I64,
	"u1": storage.U8, "u2": storage.U16, "u4": storage.U32, "u8": storage.U64, "b1": storage.Bool,
}

// The entries of the header, which is a Python dictionary.
var (
	descrEntry = regexp.MustCompile(`['"]descr['"]\s*:\s*(?:['"]([<>|=]?)([^'"]{0,32})['"]|\[)`)
	orderEntry = regexp.MustCompile(`['"]fortran_order['"]\s*:\s*(True|False)`)
	shapeEntry = regexp.MustCompile(`['"]shape['"]\s*:\s*\(([^)]*)\)`)
)

// isNPY reports whether data starts as a .npy file does.
func isNPY(data []byte) bool { return bytes.HasPrefix(data, []byte(npyMagic)) }

// DecodeNPY returns the array in a .npy file. It shares data's memory unless the elements
// have to be converted or reordered.
func DecodeNPY(data []byte) (array.Array, error) { return decodeNPYIn(nil, data) }

// decodeNPYIn is DecodeNPY with converted or reordered elements kept in store.
func decodeNPYIn(store *storage.Spill, data []byte) (array.Array, error) {
	header, body, err := splitNPY(data)
	if err != nil {
		return array.Array{}, err
	}
	descr, fortran, sizes := descrEntry.FindStringSubmatch(header), orderEntry.FindStringSubmatch(header), shapeEntry.FindStringSubmatch(header)
	if descr == nil || fortran == nil || sizes == nil {
		return array.Array{}, errors.New("the npy header is damaged: it needs descr, fortran_order and shape")
	}
	stored, known := npyTypes[descr[2]]
	if !known {
		return array.Array{}, fmt.Errorf("the array holds %s: save plain real numbers, as with astype(\"float32\")", describeType(descr[2]))
	}
	shape, err := parseNPYShape(sizes[1])
	if err != nil {
		return array.Array{}, err
	}
	var order binary.ByteOrder = binary.LittleEndian
	if descr[1] == ">" {
		order = binary.BigEndian
	}
	a, err := storage.DecodeScalarsIn(store, stored, order, shape, body)
	if err == nil && fortran[1] == "True" && len(shape) > 1 {
		a.Data, err = rowMajor(store, a.Data, storage.ScalarOf(a.DType), columnMajor(shape))
	}
	return a, err
}

func splitNPY(data []byte) (header string, body []byte, err error) {
	if !isNPY(data) {
		return "", nil, errors.New("not a NumPy .npy file")
	}
	truncated := errors.New("truncated: the npy header ends early")
	if len(data) < 12 {
		return "", nil, truncated
	}
	var size int
	switch version := data[6]; version {
	case 1:
		size, data = int(binary.LittleEndian.Uint16(data[8:])), data[10:]
	case 2, 3:
		size, data = int(binary.LittleEndian.Uint32(data[8:])), data[12:]
	default:
		return "", nil, fmt.Errorf("npy version %d is not supported", version)
	}
	if size > maxNPYHeader {
		return "", nil, fmt.Errorf("the npy header has %d bytes, and the limit is %d", size, maxNPYHeader)
	}
	if size > len(data) {
		return "", nil, truncated
	}
	return string(data[:size]), data[size:], nil
}

func describeType(code string) string {
	switch {
	case code == "":
		return "records with named fields"
	case code[0] == 'O':
		return "pickled Python objects"
	case code[0] == 'U' || code[0] == 'S':
		return "strings"
	case code[0] == 'c':
		return "complex numbers"
	}
	return fmt.Sprintf("elements of type %q", code)
}

func parseNPYShape(tuple string) ([]int, error) {
	shape := []int{}
	for _, field := range strings.Fields(strings.ReplaceAll(tuple, ",", " ")) {
		size, err := strconv.Atoi(strings.TrimSuffix(field, "L")) // Python 2 wrote 3L.
		if err != nil {
			return nil, fmt.Errorf("the npy header is damaged: %.32q is not a size", field)
		}
		shape = append(shape, size)
	}
	return shape, nil
}

// columnMajor returns the view of an array whose first axis varies fastest.
func columnMajor(shape []int) view {
	v, stride := view{shape: shape}, 1
	for _, size := range shape {
		v.strides, stride = append(v.strides, stride), stride*size
	}
	return v
}
