package format

import (
	"bytes"
	"encoding/binary"
)

const jpegStart = "\xff\xd8"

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

// orientationOf reads what a camera noted in a JPEG file. A damaged note is ignored.
func orientationOf(data []byte) orientation {
	const app1, startOfScan = 0xe1, 0xda
	rest, isJPEG := bytes.CutPrefix(data, []byte(jpegStart))
	for isJPEG && len(rest) >= 4 && rest[0] == 0xff && rest[1] != startOfScan {
		end := 2 + int(binary.BigEndian.Uint16(rest[2:]))
		if end < 4 || end > len(rest) {
			break
		}
		if tiff, ok := bytes.CutPrefix(rest[4:end], []byte("Exif\x00\x00")); ok && rest[1] == app1 {
			return orientationInTIFF(tiff)
		}
		rest = rest[end:]
	}
	return orientation{}
}

func orientationInTIFF(tiff []byte) orientation {
	const headerSize, entrySize, orientationTag = 8, 12, 0x0112
	if len(tiff) < headerSize {
		return orientation{}
	}
	var order binary.ByteOrder = binary.BigEndian
	if tiff[0] == 'I' {
		order = binary.LittleEndian
	}
	directory := tiff[min(int(order.Uint32(tiff[4:])), len(tiff)-2):]
	entries := directory[2:]
	for range min(int(order.Uint16(directory)), len(entries)/entrySize) {
		if value := int(order.Uint16(entries[8:])); order.Uint16(entries) == orientationTag && value < len(orientations) {
			return orientations[value]
		}
		entries = entries[entrySize:]
	}
	return orientation{}
}
