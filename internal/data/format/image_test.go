package format

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"image"
	"image/color"
	"image/gif"
	"image/jpeg"
	"image/png"
	"math"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/latte/latte/internal/data/array"
	"github.com/latte/latte/internal/judge/testenv"
	"github.com/latte/latte/ir"
)

func encodePNG(t testing.TB, picture image.Image) []byte {
	var encoded bytes.Buffer
	if err := png.Encode(&encoded, picture); err != nil {
		t.Fatal(err)
	}
	return encoded.Bytes()
}

func greyPicture(width int, pixels ...uint8) *image.Gray {
	return &image.Gray{Pix: pixels, Stride: width, Rect: image.Rect(0, 0, width, len(pixels)/width)}
}

func pixelsOf(data []byte, o ImageOptions) (array.Array, error) {
	picture, err := DecodeImage(data)
	if err != nil {
		return array.Array{}, err
	}
	return picture.Array(o)
}

func readSample(t testing.TB, name string) []byte {
	content, err := os.ReadFile("testdata/" + name)
	if err != nil {
		t.Fatal(err)
	}
	return content
}

func TestImageOptions(t *testing.T) {
	colour := &image.NRGBA{Pix: []uint8{255, 0, 10, 128, 1, 2, 3, 255}, Stride: 8, Rect: image.Rect(0, 0, 2, 1)}
	mask := &image.Paletted{Pix: []uint8{0, 2}, Stride: 2, Rect: colour.Rect, Palette: color.Palette{color.White, color.White, color.Gray{Y: 9}}}
	deep := &image.Gray16{Pix: []uint8{0, 4, 255, 255}, Stride: 4, Rect: colour.Rect}
	unseen := &image.NRGBA64{Pix: []uint8{1, 1, 2, 2, 3, 3, 0, 0}, Stride: 8, Rect: image.Rect(0, 0, 1, 1)}
	for _, c := range []struct {
		picture image.Image
		options ImageOptions
		want    string
	}{
		{colour, ImageOptions{}, "[3 1 2] [255 1 0 2 10 3]"},
		{colour, ImageOptions{BGR: true, ChannelsLast: true}, "[1 2 3] [10 0 255 3 2 1]"},
		{colour, ImageOptions{Channels: 4}, "[4 1 2] [255 1 0 2 10 3 128 255]"},
		{colour, ImageOptions{Channels: 1}, "[1 1 2] [77 2]"},
		{greyPicture(1, 9), ImageOptions{Channels: 3}, "[3 1 1] [9 9 9]"},
		{greyPicture(2, 0, 100), ImageOptions{Height: 1, Width: 4}, "[1 1 4] [0 25 75 100]"},
		{greyPicture(1, 0, 70, 140, 210), ImageOptions{Height: 2}, "[1 2 1] [50 160]"},
		{greyPicture(4, 1, 2, 3, 4, 5, 6, 7, 8), ImageOptions{Height: 2, Width: 2, Resize: 2}, "[1 2 2] [2 3 6 7]"},
		{deep, ImageOptions{}, fmt.Sprint("[1 1 2] ", []float64{float64(float32(4.0 / 257)), 255})},
		{deep, ImageOptions{For: ir.I64}, "[1 1 2] [4 65535]"},
		{deep, ImageOptions{For: ir.U8}, "[1 1 2] [0 255]"},
		{unseen, ImageOptions{Channels: 4}, "[4 1 1] [1 2 3 0]"},
		{mask, ImageOptions{Channels: 1}, "[1 1 2] [255 9]"},
		{mask, ImageOptions{For: ir.U8, Channels: 3}, "[3 1 2] [255 9 255 9 255 9]"},
		{mask, ImageOptions{For: ir.U8, Height: 1, Width: 4}, "[1 1 4] [0 0 2 2]"},
		{greyPicture(4, 1, 5, 3, 9), ImageOptions{For: ir.I64, Height: 1, Width: 2}, "[1 1 2] [5 9]"},
	} {
		if a, err := pixelsOf(encodePNG(t, c.picture), c.options); fmt.Sprint(a.Shape, a.Floats()) != c.want {
			t.Errorf("%+v: got %v %v, %v; want %s", c.options, a.Shape, a.Data, err, c.want)
		}
	}
}

// photo is black but for its top left corner, with a camera's note of its orientation.
func photo(t testing.TB, tag byte) []byte {
	var encoded bytes.Buffer
	if err := jpeg.Encode(&encoded, greyPicture(3, 255, 0, 0, 0, 0, 0), &jpeg.Options{Quality: 100}); err != nil {
		t.Fatal(err)
	}
	exif := "\xff\xe1\x00\x22Exif\x00\x00MM\x00*\x00\x00\x00\x08\x00\x01\x01\x12\x00\x03\x00\x00\x00\x01\x00" + string([]byte{tag, 0, 0, 0, 0, 0, 0})
	return slices.Insert(encoded.Bytes(), 2, []byte(exif)...)
}

func TestOrientation(t *testing.T) {
	for tag, want := range map[byte]string{1: "[1 2 3] 0", 3: "[1 2 3] 5", 6: "[1 3 2] 1", 8: "[1 3 2] 4", 99: "[1 2 3] 0"} {
		a, err := pixelsOf(photo(t, tag), ImageOptions{})
		if got := fmt.Sprint(a.Shape, slices.IndexFunc(a.Data, func(v uint8) bool { return v > 128 })); got != want {
			t.Errorf("orientation %d: shape and corner are %s, %v; want %s", tag, got, err, want)
		}
	}
}

// testdata/pictures.py writes the samples.
func TestPicturesAreReadAsPillowReadsThem(t *testing.T) {
	wanted, err := DecodeArchive(readSample(t, "pictures.npz"))
	if err != nil {
		t.Fatal(err)
	}
	for _, name := range wanted.Names() {
		want, _ := wanted.ArrayIn(nil, name)
		got, err := Decode("any name", readSample(t, name), Options{Image: ImageOptions{Channels: 4, ChannelsLast: true}})
		if err != nil {
			t.Fatal(name, err)
		}
		tolerance := 0.0
		if name == "lossy.webp" || name == "clear.webp" {
			tolerance = 6 // Pillow interpolates chroma, and we repeat it.
		}
		near := func(a, b float64) bool { return math.Abs(a-b) <= tolerance }
		if !slices.Equal(got.Array.Shape[1:], want.Shape) || !slices.EqualFunc(got.Array.Floats(), want.Floats(), near) {
			t.Errorf("%s: got %v, want %v", name, got.Array, want)
		}
	}
}

func TestSmallFrameOfAGIF(t *testing.T) {
	var encoded bytes.Buffer
	frame := &image.Paletted{Pix: []uint8{1}, Stride: 1, Rect: image.Rect(1, 0, 2, 1), Palette: color.Palette{color.Black, color.White}}
	if err := gif.EncodeAll(&encoded, &gif.GIF{Image: []*image.Paletted{frame}, Delay: []int{0}, Config: image.Config{Width: 3, Height: 1}}); err != nil {
		t.Fatal(err)
	}
	if a, err := pixelsOf(encoded.Bytes(), ImageOptions{Channels: 1}); !bytes.Equal(a.Data, []byte{0, 255, 0}) {
		t.Errorf("got %v, %v", a, err)
	}
}

func TestSoundJPEGsAreNotBlamed(t *testing.T) {
	for _, name := range []string{"restarts.jpg", "webcam.jpg"} {
		_, err := DecodeImage(readSample(t, name))
		if err != nil && (!strings.Contains(err.Error(), "save it again") || strings.Contains(err.Error(), "invalid")) {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestImageErrors(t *testing.T) {
	data := encodePNG(t, greyPicture(2, 1, 2))
	_, err := pixelsOf(data[:len(data)-15], ImageOptions{})
	testenv.WantError(t, err, "truncated")
	_, err = pixelsOf(data, ImageOptions{Channels: 2})
	testenv.WantError(t, err, "1, 3 or 4 channels")
	_, err = pixelsOf(data, ImageOptions{Height: 4, Width: 4, Resize: 2})
	testenv.WantError(t, err, "too few to cut 4x4")

	copy(data[16:], "\x00\x00\x27\x10\x00\x00\x27\x10")
	binary.BigEndian.PutUint32(data[29:], crc32.ChecksumIEEE(data[12:29]))
	_, err = pixelsOf(data, ImageOptions{})
	testenv.WantError(t, err, "10000x10000", "limits")
}

func FuzzImage(f *testing.F) {
	f.Add(encodePNG(f, greyPicture(2, 1, 2)), uint8(3), uint8(0))
	f.Add(photo(f, 6), uint8(2), uint8(5))
	for _, name := range []string{"colour.bmp", "palette.gif", "turned.webp", "clear.webp"} {
		f.Add(readSample(f, name), uint8(3), uint8(0))
	}
	f.Fuzz(func(t *testing.T, data []byte, side, resize uint8) {
		n := int(side) + 1
		if a, err := pixelsOf(data, ImageOptions{Channels: 3, Height: n, Width: n, Resize: int(resize)}); err == nil && a.Len() != 3*n*n {
			t.Errorf("got %d bytes for side %d", len(a.Data), n)
		}
	})
}
