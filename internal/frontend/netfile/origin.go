package netfile

import (
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"

	"github.com/latte/latte/ensemble"
)

// origin says where a net.yaml was read from.
type origin struct {
	files fs.FS // nil for the system's
	path  string

	neurons      string // the path of the file that the key neurons names, or empty
	neuronSource []byte
}

// resolve returns the path of a file that the net.yaml names.
func (o origin) resolve(name string) string {
	if filepath.IsAbs(name) {
		return name
	}
	return filepath.Join(filepath.Dir(o.path), name)
}

// layerOf returns the layer that decoded options stand for. Two types refer to other files.
func (o origin) layerOf(options any) (ensemble.Layer, error) {
	switch options := options.(type) {
	case *ensembleOptions:
		return options.layer(o)
	case *ensemble.Import:
		if strings.HasPrefix(options.File, "hf:") {
			return nil, fmt.Errorf("it takes a folder, and downloads nothing: lattec convert %s -o DIR writes one", options.File)
		}
		options.File, options.FS = o.resolve(options.File), o.files
	}
	return options.(ensemble.Layer), nil // Register takes only layers.
}
