package format

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"image"
	"image/jpeg"
	"image/png"
	"slices"
	"testing"

	"github.com/latte/latte/internal/judge/testenv"
)

func encodePNG(t testing.TB, picture image.Image) []byte {
	var encoded bytes.Buffer
	if err := png.Encode(&encoded, picture); err != nil {
		t.Fatal(err)
	}
	return encoded.Bytes()
}

func grey(width int, pixels ...uint8) *image.Gray {
	return &image.Gray{Pix: pixels, Stride: width, Rect: image.Rect(0, 0, width, len(pixels)/width)}
}

func TestImageOptions(t *testing.T) {
	colour := &image.NRGBA{Pix: []uint8{255, 0, 10, 128, 1, 2, 3, 255}, Stride: 8, Rect: image.Rect(0, 0, 2, 1)}
	for _, c := range []struct {
		picture image.Image
		options ImageOptions
		want    string
	}{
		{colour, ImageOptions{}, "[3 1 2] [255 1 0 2 10 3]"},
		{colour, ImageOptions{BGR: true, ChannelsLast: true}, "[1 2 3] [10 0 255 3 2 1]"},
		{colour, ImageOptions{Channels: 4}, "[4 1 2] [255 1 0 2 10 3 128 255]"},
		{colour, ImageOptions{Channels: 1}, "[1 1 2] [77 2]"},
		{grey(1, 9), ImageOptions{Channels: 3}, "[3 1 1] [9 9 9]"},
		{grey(2, 0, 100), ImageOptions{Height: 1, Width: 4}, "[1 1 4] [0 25 75 100]"},
		{grey(1, 0, 70, 140, 210), ImageOptions{Height: 2}, "[1 2 1] [50 160]"},
		{grey(4, 1, 2, 3, 4, 5, 6, 7, 8), ImageOptions{Height: 2, Width: 2, Resize: 2}, "[1 2 2] [2 3 6 7]"},
	} {
		if a, err := DecodeImage(encodePNG(t, c.picture), c.options); fmt.Sprint(a.Shape, a.Floats()) != c.want {
			t.Errorf("%+v: got %v %v, %v; want %s", c.options, a.Shape, a.Data, err, c.want)
		}
	}
}

// photo is black but for its top left corner, with a camera's note of its orientation.
func photo(t testing.TB, tag byte) []byte {
	var encoded bytes.Buffer
	if err := jpeg.Encode(&encoded, grey(3, 255, 0, 0, 0, 0, 0), &jpeg.Options{Quality: 100}); err != nil {
		t.Fatal(err)
	}
	exif := "\xff\xe1\x00\x1eExif\x00\x00MM\x00*\x00\x00\x00\x08\x00\x01\x01\x12\x00\x03\x00\x00\x00\x01\x00" + string([]byte{tag, 0, 0})
	return slices.Insert(encoded.Bytes(), len(jpegStart), []byte(exif)...)
}

func TestOrientation(t *testing.T) {
	for tag, want := range map[byte]string{1: "[1 2 3] 0", 3: "[1 2 3] 5", 6: "[1 3 2] 1", 8: "[1 3 2] 4", 99: "[1 2 3] 0"} {
		a, err := DecodeImage(photo(t, tag), ImageOptions{})
		if got := fmt.Sprint(a.Shape, slices.IndexFunc(a.Data, func(v uint8) bool { return v > 128 })); got != want {
			t.Errorf("orientation %d: shape and corner are %s, %v; want %s", tag, got, err, want)
		}
	}
}

func TestImageErrors(t *testing.T) {
	data := encodePNG(t, grey(2, 1, 2))
	_, err := DecodeImage(data[:len(data)-15], ImageOptions{})
	testenv.WantError(t, err, "truncated")
	_, err = DecodeImage(data, ImageOptions{Channels: 2})
	testenv.WantError(t, err, "1, 3 or 4 channels")
	_, err = DecodeImage(data, ImageOptions{Height: 4, Width: 4, Resize: 2})
	testenv.WantError(t, err, "too few to cut 4x4")

	copy(data[16:], "\x00\x00\x27\x10\x00\x00\x27\x10")
	binary.BigEndian.PutUint32(data[29:], crc32.ChecksumIEEE(data[12:29]))
	_, err = DecodeImage(data, ImageOptions{})
	testenv.WantError(t, err, "10000x10000", "limits")
}

func FuzzImage(f *testing.F) {
	f.Add(encodePNG(f, grey(2, 1, 2)), uint8(3), uint8(0))
	f.Add(photo(f, 6), uint8(2), uint8(5))
	f.Fuzz(func(t *testing.T, data []byte, side, resize uint8) {
		n := int(side) + 1
		if a, err := DecodeImage(data, ImageOptions{Channels: 3, Height: n, Width: n, Resize: int(resize)}); err == nil && len(a.Data) != 3*n*n {
			t.Errorf("got %d bytes for side %d", len(a.Data), n)
		}
	})
}
