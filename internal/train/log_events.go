package train

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"math"
	"math/bits"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/encoding/protowire"
)

// TensorBoard reads a folder's files in the order of their names. Each is a series of TFRecords that hold Event messages.
const (
	eventsPrefix  = "events.out.tfevents."
	eventsSuffix  = ".lattec"
	eventsVersion = "brain.Event:2"
)

// The numbers of the fields that are written, from TensorBoard's event.proto and summary.proto.
const (
	eventWallTime    = 1
	eventStep        = 2
	eventFileVersion = 3
	eventSummary     = 5
	eventSessionLog  = 7

	summaryValue     = 1
	valueTag         = 1
	valueSimpleValue = 2

	sessionStatus = 1
	statusStart   = 1
)

// eventFile holds the events of one process. After a failure it takes no more, since none could be read past half a record.
type eventFile struct{ file *os.File }

// createEvents starts a file whose first step is given. Unless the run goes on from the folder's earlier files, it removes those.
// Otherwise its START event has TensorBoard drop what they hold from that step on.
func createEvents(dir string, step int, resumed bool) (*eventFile, error) {
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		if name := entry.Name(); !resumed && strings.HasPrefix(name, eventsPrefix) && strings.HasSuffix(name, eventsSuffix) {
			err = errors.Join(err, os.Remove(filepath.Join(dir, name)))
		}
	}
	e, now := &eventFile{}, time.Now()
	if err != nil {
		return e, err
	}
	name := fmt.Sprintf("%s%010d.%09d%s", eventsPrefix, now.Unix(), now.Nanosecond(), eventsSuffix)
	if e.file, err = os.OpenFile(filepath.Join(dir, name), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666); err != nil {
		return e, err
	}
	start := appendVarint(nil, sessionStatus, statusStart)
	return e, e.write(slices.Concat(event(0, eventFileVersion, []byte(eventsVersion)), event(step, eventSessionLog, start)))
}

func (e *eventFile) add(step int, scalars []scalar) error {
	var summary []byte
	for _, s := range scalars {
		value := appendBytes(nil, valueTag, []byte(strings.ToValidUTF8(s.tag, "?")))
		value = protowire.AppendFixed32(protowire.AppendTag(value, valueSimpleValue, protowire.Fixed32Type), math.Float32bits(float32(s.value)))
		summary = appendBytes(summary, summaryValue, value)
	}
	return e.write(event(step, eventSummary, summary))
}

func (e *eventFile) write(records []byte) error {
	if e.file == nil {
		return nil
	}
	if _, err := e.file.Write(records); err != nil {
		return errors.Join(err, e.close())
	}
	return nil
}

func (e *eventFile) close() (err error) {
	if e.file != nil {
		err, e.file = e.file.Close(), nil
	}
	return err
}

// event returns the record of an Event with one field beside its time and step: its length and its bytes, each with a checksum.
func event(step int, field protowire.Number, content []byte) []byte {
	seconds := float64(time.Now().UnixMicro()) / 1e6
	message := protowire.AppendFixed64(protowire.AppendTag(nil, eventWallTime, protowire.Fixed64Type), math.Float64bits(seconds))
	message = appendBytes(appendVarint(message, eventStep, uint64(step)), field, content)
	return slices.Concat(checksummed(binary.LittleEndian.AppendUint64(nil, uint64(len(message)))), checksummed(message))
}

// checksummed appends a CRC-32C, masked as TFRecord has it.
func checksummed(data []byte) []byte {
	sum := crc32.Checksum(data, crc32.MakeTable(crc32.Castagnoli))
	return binary.LittleEndian.AppendUint32(data, bits.RotateLeft32(sum, -15)+0xa282ead8)
}

func appendBytes(message []byte, field protowire.Number, content []byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(message, field, protowire.BytesType), content)
}

func appendVarint(message []byte, field protowire.Number, value uint64) []byte {
	return protowire.AppendVarint(protowire.AppendTag(message, field, protowire.VarintType), value)
}
