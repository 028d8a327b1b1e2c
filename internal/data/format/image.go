package format

import (
	"bytes"
	"errors"
	"fmt"
	"image"
	"image/color"
	_ "image/gif"  // Registers its decoder.
	_ "image/jpeg" // Registers its decoder.
	_ "image/png"  // Registers its decoder.
	"io"
	"slices"
	"strings"

	_ "golang.org/x/image/bmp"  // Registers its decoder.
	_ "golang.org/x/image/webp" // Registers its decoder.

	"github.com/latte/latte/internal/data/array"
	"github.com/latte/latte/ir"
)

// A picture may have maxPixelsPerByte for each byte of its file, or smallPixels,
// and never more than maxPixels or a side longer than maxSide.
const (
	maxPixels        = 1 << 27
	smallPixels      = 1 << 24
	maxPixelsPerByte = 256
	maxSide          = 1 << 16
)

// ImageOptions describes the array wanted. The zero value gives a picture as it is.
type ImageOptions struct {
	// Channels is 1 for grey, 3 for colour, 4 for colour and alpha, or 0 for 1 or 3 as the picture has.
	Channels int
	// Height and Width are the size to resize to. Where one is 0, it keeps the picture's proportions.
	Height, Width int
	// Resize, if not 0, is the length to which the shorter side is scaled before
	// Height x Width is cut from the centre. Otherwise the picture is stretched.
	Resize int
	// BGR puts blue first and red last.
	BGR bool
	// ChannelsLast gives [height, width, channels].
	ChannelsLast bool
	// For is the type of the input that the picture feeds: see [Image.Array].
	For ir.DType
}

// Image is a decoded picture: of an animation, the first frame.
type Image struct {
	stored image.Image
	format string // as package image names it
	turn   orientation
}

const pictureFormats = "PNG, JPEG, BMP, WebP or GIF"

var pictureExtensions = []string{".png", ".jpg", ".jpeg", ".bmp", ".webp", ".gif"}

// IsPicture reports whether the file at path is named as a picture, or else starts as one.
func IsPicture(path string) bool {
	if slices.Contains(pictureExtensions, extensionOf(path)) {
		return true
	}
	kind, _ := KindOf(path)
	return kind == Picture && extensionOf(path) != ".gz"
}

// isImage reports whether data starts as a picture that some decoder knows.
func isImage(data []byte) bool {
	_, format, _ := image.DecodeConfig(bytes.NewReader(data[:min(len(data), longestSignature)]))
	return format != ""
}

// DecodeImage decodes a picture in the format that its content shows. The result shares no memory with data.
func DecodeImage(data []byte) (*Image, error) {
	config, format, err := image.DecodeConfig(bytes.NewReader(data))
	if err != nil {
		return nil, undecodable(data, format, err)
	}
	limit := min(maxPixels, max(smallPixels, maxPixelsPerByte*len(data)))
	if pixels := config.Width * config.Height; max(config.Width, config.Height) > maxSide || pixels > limit || pixels == 0 {
		return nil, fmt.Errorf("the picture is %dx%d, and the limits for a file of this size are 1 to %d pixels, and %d a side",
			config.Width, config.Height, limit, maxSide)
	}
	stored, _, err := image.Decode(bytes.NewReader(data))
	if err != nil {
		return nil, undecodable(data, format, err)
	}
	if frame, ok := stored.(*image.Paletted); ok {
		stored = onCanvas(frame, image.Rect(0, 0, config.Width, config.Height))
	}
	return &Image{stored, format, orientationOf(data, format)}, nil
}

// undecodable passes no judgement on a whole file, since the decoders reject some that are sound: progressive
// JPEGs with restart markers, webcams' frames that leave out the Huffman tables, and run-length BMPs.
func undecodable(data []byte, format string, err error) error {
	const endOfJPEG = "\xff\xd9"
	switch ended := errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, io.EOF); {
	case format == "":
		return errors.New("not a " + pictureFormats + " picture")
	case ended && !bytes.HasSuffix(data, []byte(endOfJPEG)):
		return errors.New("truncated: the picture ends early")
	}
	return fmt.Errorf("the %s decoder cannot read the picture (%s): if other programs can, save it again as PNG or baseline JPEG",
		strings.ToUpper(format), strings.TrimPrefix(err.Error(), "invalid JPEG format: "))
}

// onCanvas gives a GIF's frame, which may be smaller, the size of the picture.
func onCanvas(frame *image.Paletted, bounds image.Rectangle) *image.Paletted {
	if frame.Rect == bounds {
		return frame
	}
	canvas := image.NewPaletted(bounds, frame.Palette)
	for y := frame.Rect.Min.Y; y < frame.Rect.Max.Y; y++ {
		copy(canvas.Pix[canvas.PixOffset(frame.Rect.Min.X, y):], frame.Pix[frame.PixOffset(frame.Rect.Min.X, y):][:frame.Rect.Dx()])
	}
	return canvas
}

// size returns the height and width of the picture when it is upright.
func (p *Image) size() (height, width int) {
	size := p.stored.Bounds().Size()
	if p.turn.transpose {
		return size.X, size.Y
	}
	return size.Y, size.X
}

// Array returns the picture, turned upright, with the shape [channels, height, width].
//
// It is uint8, unless 16 bits would be lost. Then a float input gets float32 on the same scale, 0 to 255, and
// a wide integer input gets the stored numbers as int32. One channel for an integer input may be a mask of
// classes: a palette gives its indices, and those, like a wide input's numbers, are resized without blending.
func (p *Image) Array(o ImageOptions) (array.Array, error) {
	paletted, _ := p.stored.(*image.Paletted)
	indices := paletted != nil && !o.For.IsFloat() && o.Channels <= 1
	if o.Channels == 0 {
		o.Channels = 3
		if model := p.stored.ColorModel(); indices || model == color.GrayModel || model == color.Gray16Model {
			o.Channels = 1
		}
	}
	if o.Channels != 1 && o.Channels != 3 && o.Channels != 4 {
		return array.Array{}, fmt.Errorf("a picture gives 1, 3 or 4 channels, not %d", o.Channels)
	}
	rows, columns, err := o.samplings(p.size())
	if err != nil {
		return array.Array{}, err
	}
	wide := o.For == ir.I32 || o.For == ir.I64
	if indices || wide && o.Channels == 1 {
		rows.keepNearest()
		columns.keepNearest()
	}
	r := resizer{rows, columns, o.ChannelsLast}
	const perLevel = 0xffff / 0xff
	switch deep := p.deepPixels(); {
	case indices:
		return resize(splitPlanes(p, func(x, y int) [4]uint8 { return grey(paletted.ColorIndexAt(x, y)) }, o), r, ir.U8, 1), nil
	case deep == nil:
		return resize(splitPlanes(p, p.pixels(), o), r, ir.U8, 1), nil
	case wide:
		return resize(splitPlanes(p, deep, o), r, ir.I32, 1), nil
	case o.For.IsFloat():
		return resize(splitPlanes(p, deep, o), r, ir.F32, perLevel), nil
	default:
		return resize(splitPlanes(p, deep, o), r, ir.U8, perLevel), nil
	}
}
