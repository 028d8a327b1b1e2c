package format

import (
	"bytes"

	"github.com/bep/imagemeta"
)

// orientation is how stored pixels are turned upright: first transposed, then flipped.
type orientation struct{ transpose, flipX, flipY bool }

// orientations is indexed by the value of Exif's orientation tag.
var orientations = [...]orientation{
	2: {flipX: true}, 3: {flipX: true, flipY: true}, 4: {flipY: true},
	5: {transpose: true}, 6: {transpose: true, flipX: true},
	7: {transpose: true, flipX: true, flipY: true}, 8: {transpose: true, flipY: true},
}

// offset returns where stored pixel (y, x) goes in an upright plane of the given size.
func (o orientation) offset(y, x, height, width int) int {
	if o.transpose {
		y, x = x, y
	}
	if o.flipX {
		x = width - 1 - x
	}
	if o.flipY {
		y = height - 1 - y
	}
	return y*width + x
}

var formatsWithExif = map[string]imagemeta.ImageFormat{"jpeg": imagemeta.JPEG, "png": imagemeta.PNG, "webp": imagemeta.WebP}

// orientationOf reads what a camera noted in a picture's file. A damaged note is ignored.
func orientationOf(data []byte, format string) (turn orientation) {
	_, _ = imagemeta.Decode(imagemeta.Options{
		R: bytes.NewReader(data), ImageFormat: formatsWithExif[format], Sources: imagemeta.EXIF,
		ShouldHandleTag: func(tag imagemeta.TagInfo) bool { return tag.Tag == "Orientation" && tag.Namespace == "IFD0" },
		HandleTag: func(tag imagemeta.TagInfo) error {
			if value, ok := tag.Value.(uint16); ok && int(value) < len(orientations) {
				turn = orientations[value]
			}
			return imagemeta.ErrStopWalking
		},
	})
	return turn
}
