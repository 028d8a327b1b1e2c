package format

import (
	"image"
	"image/color"
)

// depth is the type of one channel of a pixel.
type depth interface{ uint8 | uint16 }

// pixelReader returns the red, green, blue and alpha of a stored pixel.
// Colours are not multiplied by alpha, so they survive where that is 0.
type pixelReader[T depth] func(x, y int) [4]T

// planes is a picture, upright and at its own size, a channel after another.
type planes[T depth] struct {
	values                  []T
	channels, height, width int
}

// splitPlanes returns the wanted channels of a picture.
func splitPlanes[T depth](p *Image, pixel pixelReader[T], o ImageOptions) planes[T] {
	height, width := p.size()
	values, bounds := make([]T, o.Channels*height*width), p.stored.Bounds()
	for y := range bounds.Dy() {
		for x := range bounds.Dx() {
			c := pixel(bounds.Min.X+x, bounds.Min.Y+y)
			if o.Channels == 1 {
				c[0] = T((299*int(c[0]) + 587*int(c[1]) + 114*int(c[2]) + 500) / 1000) // Luma, as in ITU-R BT.601.
			} else if o.BGR {
				c[0], c[2] = c[2], c[0]
			}
			at := p.turn.offset(y, x, height, width)
			for channel, v := range c[:o.Channels] {
				values[channel*height*width+at] = v
			}
		}
	}
	return planes[T]{values, o.Channels, height, width}
}

func grey[T depth](v T) [4]T { return [4]T{v, v, v, ^T(0)} }

// deepPixels returns nil unless the picture has 16 bits to a channel.
func (p *Image) deepPixels() pixelReader[uint16] {
	switch s := p.stored.(type) {
	case *image.Gray16:
		return func(x, y int) [4]uint16 { return grey(s.Gray16At(x, y).Y) }
	case *image.NRGBA64:
		return func(x, y int) [4]uint16 { c := s.NRGBA64At(x, y); return [4]uint16{c.R, c.G, c.B, c.A} }
	case *image.RGBA64: // The decoders use it only for opaque pictures.
		return func(x, y int) [4]uint16 { c := s.RGBA64At(x, y); return [4]uint16{c.R, c.G, c.B, c.A} }
	}
	return nil
}

// pixels avoids an allocation per pixel for the common kinds of picture.
func (p *Image) pixels() pixelReader[uint8] {
	toRGB := color.YCbCrToRGB
	if p.format == "webp" {
		toRGB = videoToRGB
	}
	switch s := p.stored.(type) {
	case *image.NRGBA:
		return func(x, y int) [4]uint8 { c := s.NRGBAAt(x, y); return [4]uint8{c.R, c.G, c.B, c.A} }
	case *image.RGBA: // The decoders use it only for opaque pictures.
		return func(x, y int) [4]uint8 { c := s.RGBAAt(x, y); return [4]uint8{c.R, c.G, c.B, c.A} }
	case *image.Gray:
		return func(x, y int) [4]uint8 { return grey(s.GrayAt(x, y).Y) }
	case *image.YCbCr:
		return func(x, y int) [4]uint8 {
			c := s.YCbCrAt(x, y)
			r, g, b := toRGB(c.Y, c.Cb, c.Cr)
			return [4]uint8{r, g, b, 0xff}
		}
	case *image.NYCbCrA:
		return func(x, y int) [4]uint8 {
			c := s.NYCbCrAAt(x, y)
			r, g, b := toRGB(c.Y, c.Cb, c.Cr)
			return [4]uint8{r, g, b, c.A}
		}
	}
	return func(x, y int) [4]uint8 {
		c := color.NRGBAModel.Convert(p.stored.At(x, y)).(color.NRGBA)
		return [4]uint8{c.R, c.G, c.B, c.A}
	}
}

// videoToRGB converts lossy WebP, whose luma runs from 16 to 235 and chroma from 16 to 240, as in
// ITU-R BT.601. The decoder hands it over as if it had JPEG's full range, which would make black grey.
func videoToRGB(y, cb, cr uint8) (r, g, b uint8) {
	luma, blue, red := (float32(y)-16)*255/219, (float32(cb)-128)*255/224, (float32(cr)-128)*255/224
	round := func(v float32) uint8 { return uint8(min(max(v+0.5, 0), 255)) }
	return round(luma + 1.402*red), round(luma - 0.344136*blue - 0.714136*red), round(luma + 1.772*blue)
}
