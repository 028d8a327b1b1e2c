package format

import (
	"bytes"
	"errors"
	"fmt"
	"image"
	"image/color"
	_ "image/jpeg" // Registers its decoder.
	_ "image/png"  // Registers its decoder.
	"io"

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
}

// isImage reports whether data starts as a PNG or JPEG file does.
func isImage(data []byte) bool {
	return bytes.HasPrefix(data, []byte("\x89PNG\r\n\x1a\n")) || bytes.HasPrefix(data, []byte(jpegStart+"\xff"))
}

// DecodeImage returns a picture, turned upright, as uint8 of shape [channels, height, width].
func DecodeImage(data []byte, o ImageOptions) (array.Array, error) {
	if !isImage(data) {
		return array.Array{}, errors.New("not a PNG or JPEG picture")
	}
	picture, err := decodeWithinLimits(data)
	if err != nil {
		return array.Array{}, err
	}
	if o.Channels == 0 {
		o.Channels = 3
		if model := picture.ColorModel(); model == color.GrayModel || model == color.Gray16Model {
			o.Channels = 1
		}
	}
	if o.Channels != 1 && o.Channels != 3 && o.Channels != 4 {
		return array.Array{}, fmt.Errorf("a picture gives 1, 3 or 4 channels, not %d", o.Channels)
	}
	planes := splitPlanes(picture, o, orientationOf(data))
	rows, columns, err := o.samplings(planes.Shape[1], planes.Shape[2])
	if err != nil {
		return array.Array{}, err
	}
	return resize(planes, rows, columns, o.ChannelsLast), nil
}

func decodeWithinLimits(data []byte) (image.Image, error) {
	config, _, err := image.DecodeConfig(bytes.NewReader(data))
	if err != nil {
		return nil, damagedImage(err)
	}
	limit := min(maxPixels, max(smallPixels, maxPixelsPerByte*len(data)))
	if pixels := config.Width * config.Height; max(config.Width, config.Height) > maxSide || pixels > limit || pixels == 0 {
		return nil, fmt.Errorf("the picture is %dx%d, and the limits for a file of this size are 1 to %d pixels, and %d a side",
			config.Width, config.Height, limit, maxSide)
	}
	picture, _, err := image.Decode(bytes.NewReader(data))
	if err != nil {
		return nil, damagedImage(err)
	}
	return picture, nil
}

func damagedImage(err error) error {
	if errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, io.EOF) {
		return errors.New("truncated: the picture ends early")
	}
	return fmt.Errorf("the picture is damaged or of an unsupported kind: %w", err)
}

// splitPlanes returns the wanted channels of a picture at its own size.
func splitPlanes(picture image.Image, o ImageOptions, turn orientation) array.Array {
	bounds := picture.Bounds()
	height, width := bounds.Dy(), bounds.Dx()
	if turn.transpose {
		height, width = width, height
	}
	planes, pixel := array.New(ir.U8, o.Channels, height, width), pixelReader(picture)
	for y := range bounds.Dy() {
		for x := range bounds.Dx() {
			c := pixel(bounds.Min.X+x, bounds.Min.Y+y)
			values := [4]uint8{c.R, c.G, c.B, c.A}
			if o.Channels == 1 {
				values[0] = luma(c)
			} else if o.BGR {
				values[0], values[2] = c.B, c.R
			}
			at := turn.offset(y, x, height, width)
			for channel, v := range values[:o.Channels] {
				planes.Data[channel*height*width+at] = v
			}
		}
	}
	return planes
}

// luma weighs the colours as ITU-R BT.601 does.
func luma(c color.NRGBA) uint8 {
	return uint8((299*int(c.R) + 587*int(c.G) + 114*int(c.B) + 500) / 1000)
}

// pixelReader avoids an allocation per pixel for the common kinds of picture.
func pixelReader(picture image.Image) func(x, y int) color.NRGBA {
	switch p := picture.(type) {
	case *image.NRGBA:
		return p.NRGBAAt
	case *image.RGBA: // The decoders use it only for opaque pictures.
		return func(x, y int) color.NRGBA { return color.NRGBA(p.RGBAAt(x, y)) }
	case *image.Gray:
		return func(x, y int) color.NRGBA {
			v := p.GrayAt(x, y).Y
			return color.NRGBA{R: v, G: v, B: v, A: 0xff}
		}
	case *image.YCbCr:
		return func(x, y int) color.NRGBA {
			c := p.YCbCrAt(x, y)
			r, g, b := color.YCbCrToRGB(c.Y, c.Cb, c.Cr)
			return color.NRGBA{R: r, G: g, B: b, A: 0xff}
		}
	}
	return func(x, y int) color.NRGBA { return color.NRGBAModel.Convert(picture.At(x, y)).(color.NRGBA) }
}
