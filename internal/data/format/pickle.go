package format

import (
	"bytes"
	"errors"
	"fmt"
	"strings"

	"github.com/nlpodyssey/gopickle/pickle"
	"github.com/nlpodyssey/gopickle/types"
)

// Limits on one pickle, which describes tensors but does not hold their elements.
const (
	maxPickleBytes = 64 << 20
	maxOpcodes     = 1 << 22
)

// pyObject stands for a class or function that a pickle names, and for whatever calling it would give.
// It takes any argument, state or item, and drops them. So nothing that a pickle names is ever run.
type pyObject struct{ name string }

func (o *pyObject) Call(...any) (any, error)  { return o, nil }
func (o *pyObject) PyNew(...any) (any, error) { return o, nil }
func (*pyObject) PySetState(any) error        { return nil }
func (*pyObject) Set(_, _ any)                {}
func (*pyObject) Append(any)                  {}

// pyFunction is our own stand-in for a function that a pickle names.
type pyFunction func(args ...any) (any, error)

func (f pyFunction) Call(args ...any) (any, error) { return f(args...) }

// unpickle returns the value of the pickle at the start of data, and the bytes after it.
// Names that are not in functions give a pyObject, and persistent resolves references to what is stored elsewhere.
func unpickle(data []byte, functions map[string]pyFunction, persistent func(id []any) any) (value any, rest []byte, err error) {
	screened, rest, err := screen(data)
	if err != nil {
		return nil, nil, err
	}
	defer func() {
		// The library, and the functions, take values to be of the types that Python would have stored.
		if failure := recover(); failure != nil {
			err = fmt.Errorf("the pickle is damaged: %.200v", failure)
		}
	}()
	u := pickle.NewUnpickler(bytes.NewReader(screened))
	u.PersistentLoad = func(id any) (any, error) {
		fields := *id.(*types.Tuple)
		if len(fields) != 2 {
			return persistent(fields), nil
		}
		switch name := fmt.Sprintf("%.100s.%.100s", fields[0].(string), fields[1].(string)); {
		case name == "collections.OrderedDict":
			return pyFunction(newOrderedDict), nil
		case functions[name] != nil:
			return functions[name], nil
		default:
			return &pyObject{name}, nil
		}
	}
	if value, err = u.Load(); err != nil {
		return nil, nil, fmt.Errorf("the pickle is damaged: %.200w", err)
	}
	return value, rest, nil
}

// orderedDict is a dictionary that drops its attributes.
type orderedDict struct{ types.Dict }

func (*orderedDict) PySetState(any) error { return nil }

// newOrderedDict takes the list of pairs that Python 2 passes. Python 3 sets the items afterwards.
func newOrderedDict(args ...any) (any, error) {
	dict := &orderedDict{}
	if len(args) > 0 {
		pairs := args[0].(*types.List)
		for _, pair := range *pairs {
			dict.Set(pair.(*types.List).Get(0), pair.(*types.List).Get(1))
		}
		*pairs = nil // So that passing it again and again takes no more memory.
	}
	return dict, nil
}

// operands lists the opcodes of pickle's protocols 2 to 5 that have an operand: either
// of size bytes, or of as many as a count of size bytes says, or of size lines.
var operands = []struct {
	opcodes        string
	size           int
	counted, lines bool
}{
	{opcodes: "Khq\x80\x82", size: 1}, {opcodes: "M\x83", size: 2}, {opcodes: "Jjr\x84", size: 4}, {opcodes: "G\x95", size: 8},
	{"CU\x8a\x8c", 1, true, false}, {"BTX\x8b", 4, true, false}, {"\x8d\x8e\x96", 8, true, false},
	{"FILPSVgp", 1, false, true}, {"c", 2, false, true},
}

// screen returns a copy of the pickle at the start of data that is safe to give to the library, and the bytes after it.
//
// The library allocates whatever length a pickle claims, so each is checked against the file, and frames, which only
// give one, are left out. It also has some classes built in, and asks about none of those. So each name becomes
// a persistent reference, which it does ask about:
//
//	GLOBAL torch FloatStorage  ->  UNICODE torch, UNICODE FloatStorage, TUPLE2, BINPERSID
func screen(data []byte) (screened, rest []byte, err error) {
	const global, stackGlobal, instance, frame, stop = 'c', 0x93, 'i', 0x95, '.'
	const referToPair = "\x86Q"
	for range maxOpcodes {
		size := instructionSize(data)
		switch {
		case size > len(data):
			return nil, nil, errors.New("truncated: the pickle ends early")
		case len(screened)+size > maxPickleBytes:
			return nil, nil, fmt.Errorf("the pickle is larger than the limit of %d bytes: save the state_dict() alone", maxPickleBytes)
		case data[0] == stop:
			return append(screened, stop), data[1:], nil
		case data[0] == global:
			module, name, _ := bytes.Cut(data[1:size], []byte("\n"))
			screened = fmt.Appendf(screened, "V%s\nV%s%s", module, name, referToPair)
		case data[0] == stackGlobal:
			screened = append(screened, referToPair...)
		case data[0] == instance:
			return nil, nil, errors.New("the pickle has a protocol before 2: save it with the default")
		case data[0] != frame:
			screened = append(screened, data[:size]...)
		}
		data = data[size:]
	}
	return nil, nil, fmt.Errorf("the pickle has more than the limit of %d instructions: save the state_dict() alone", maxOpcodes)
}

// instructionSize returns the bytes of the first opcode and its operand, which may be more than data has.
func instructionSize(data []byte) int {
	for _, operand := range operands {
		if len(data) == 0 || strings.IndexByte(operand.opcodes, data[0]) < 0 {
			continue
		}
		size := 1 + operand.size
		if operand.lines {
			size = 1
			for range operand.size {
				line, _, _ := bytes.Cut(data[min(size, len(data)):], []byte("\n"))
				size += len(line) + 1
			}
		} else if operand.counted && size <= len(data) {
			count := 0
			for i := operand.size; i > 0; i-- {
				count = min(count<<8|int(data[i]), len(data))
			}
			size += count
		}
		return size
	}
	return 1
}
