package storage

import (
	"bytes"
	"encoding/binary"
	"path/filepath"
	"slices"
	"testing"

	"github.com/latte/latte/internal/data/array"
	"github.com/latte/latte/internal/judge/testenv"
)

func file(header, body string) []byte {
	return append(binary.LittleEndian.AppendUint64(nil, uint64(len(header))), header+body...)
}

var (
	tensors  = map[string]array.Array{"a": array.Of([]uint8{7}), "größe": array.Of([]float32{1, -2}, 2, 1)}
	metadata = map[string]string{"step": "3"}
	version1 = file(`{"__metadata__":{"format":"pt","latte.version":"1","step":"3"},`+
		`"a":{"dtype":"U8","shape":[],"data_offsets":[8,9]},"größe":{"dtype":"F32","shape":[2,1],"data_offsets":[0,8]}} `,
		"\x00\x00\x80\x3f\x00\x00\x00\xc0\x07")
)

func TestSafetensorsVersion1(t *testing.T) {
	var written bytes.Buffer
	if err := WriteSafetensors(&written, tensors, metadata); err != nil || !bytes.Equal(written.Bytes(), version1) {
		t.Errorf("wrote %q, %v", written.Bytes(), err)
	}
}

func TestSafetensorsRoundTrip(t *testing.T) {
	path := filepath.Join(t.TempDir(), "w.safetensors")
	if err := WriteSafetensorsFile(path, tensors, metadata); err != nil {
		t.Fatal(err)
	}
	f, err := OpenSafetensors(path)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = f.Close() }()
	for name, want := range tensors {
		if got, err := f.Array(name); err != nil || !slices.Equal(got.Shape, want.Shape) || !bytes.Equal(got.Data, want.Data) || !f.mapping.Holds(got.Data) {
			t.Errorf("%s: got %v, %v, or it is a copy", name, got, err)
		}
	}
	if f.Metadata["step"] != "3" {
		t.Errorf("metadata %v", f.Metadata)
	}
	_, err = f.Array("gröse")
	testenv.WantError(t, err, `did you mean "größe"`)
}

func TestHalves(t *testing.T) {
	f, err := DecodeSafetensors(file(`{"h":{"dtype":"F16","shape":[1],"data_offsets":[0,2]},"b":{"dtype":"BF16","shape":[1],"data_offsets":[2,4]}}`, "\x00\xc1\x20\xc0"))
	if err != nil {
		t.Fatal(err)
	}
	for _, name := range []string{"h", "b"} {
		if a, err := f.Array(name); err != nil || array.View[float32](a)[0] != -2.5 {
			t.Errorf("%s: got %v, %v", name, a, err)
		}
	}
}

func TestSafetensorsErrors(t *testing.T) {
	const one = `{"dtype":"U8","shape":[1],"data_offsets":[0,1]}`
	for want, data := range map[string][]byte{
		"not a safetensors":      []byte("PK\x03\x04 from torch.save"),
		"truncated: the header":  version1[:20],
		`"a": truncated`:         version1[:len(version1)-1],
		"the header is damaged":  file(`{"a":`, ""),
		"limit is 16777216":      []byte("\xff\xff\xff\xff\x00\x00\x00\x00{"),
		"format version 2":       file(`{"__metadata__":{"latte.version":"2"}}`, ""),
		`"b": its data_offsets`:  file(`{"a":`+one+`,"b":`+one+`}`, "x"),
		"1 bytes follow":         file(`{"a":`+one+`}`, "xy"),
		`"F8_E4M3" is not`:       file(`{"a":{"dtype":"F8_E4M3"}}`, ""),
		"past the limit of 2^48": file(`{"a":{"dtype":"F32","shape":[4294967296,4294967296]}}`, ""),
	} {
		_, err := DecodeSafetensors(data)
		testenv.WantError(t, err, want)
	}
}

func FuzzSafetensors(f *testing.F) {
	f.Add(version1)
	f.Fuzz(func(t *testing.T, data []byte) {
		decoded, err := DecodeSafetensors(data)
		if err != nil {
			return
		}
		total := 0
		for _, name := range decoded.Names() {
			a, _ := decoded.Array(name)
			total += len(a.Data)
		}
		if total > 4*len(data) {
			t.Errorf("%d bytes gave %d", len(data), total)
		}
	})
}
