package serve

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"

	"github.com/latte/latte/internal/data/storage"
	"github.com/latte/latte/internal/device/cpu/executor"
	"github.com/latte/latte/internal/plan"
)

// maxManifest is the limit on the bytes of a manifest.
const maxManifest = 64 << 20

// Bundle is an open bundle, all of whose files have matched their checksums.
type Bundle struct {
	*Manifest
	// Weights holds the parameters and constants of every plan.
	Weights *storage.Safetensors

	files fs.FS
	// code holds the plans and machine code as they were checked, since the folder may be replaced while it is open.
	code    map[string][]byte
	mapping *storage.Mapped // of the weights, if they are in a folder
	copies  Weights
}

// IsBundle reports whether dir is a folder with a manifest in it. With nil files it is one of the system's.
func IsBundle(files fs.FS, dir string) bool {
	if files == nil {
		files, dir = os.DirFS(dir), "."
	}
	_, err := fs.Stat(files, path.Join(dir, ManifestFile))
	return err == nil
}

// OpenBundleIn opens the bundle in the folder dir of files, or with nil of the system.
func OpenBundleIn(files fs.FS, dir string) (*Bundle, error) {
	if files == nil {
		return OpenBundle(dir)
	}
	files, err := fs.Sub(files, dir)
	if err != nil {
		return nil, err
	}
	b := &Bundle{files: files}
	if err := b.open(func() ([]byte, error) { return fs.ReadFile(files, WeightsFile) }); err != nil {
		return nil, &fs.PathError{Op: "open", Path: dir, Err: err}
	}
	return b, nil
}

// OpenBundle opens the bundle in a folder, and maps its weights.
func OpenBundle(dir string) (*Bundle, error) {
	if _, err := os.Stat(dir); err != nil {
		return nil, err
	}
	b := &Bundle{files: os.DirFS(dir)}
	err := b.open(func() (content []byte, err error) {
		if b.mapping, err = storage.MapFile(filepath.Join(dir, WeightsFile)); err != nil {
			return nil, err
		}
		return b.mapping.Bytes(), nil
	})
	if err != nil {
		return nil, errors.Join(fmt.Errorf("%s: %w", dir, err), b.Close())
	}
	return b, nil
}

// ReadManifest returns the content of the manifest's file.
func ReadManifest(files fs.FS) ([]byte, error) {
	switch info, err := fs.Stat(files, ManifestFile); {
	case errors.Is(err, fs.ErrNotExist):
		return nil, fmt.Errorf("there is no %s, so this is not a bundle", ManifestFile)
	case err != nil:
		return nil, err
	case !info.Mode().IsRegular() || info.Size() > maxManifest:
		return nil, fmt.Errorf("%s is not a file of at most %d MB", ManifestFile, maxManifest>>20)
	}
	return fs.ReadFile(files, ManifestFile)
}

func (b *Bundle) open(readWeights func() ([]byte, error)) error {
	text, err := ReadManifest(b.files)
	if err != nil {
		return err
	}
	if b.Manifest, err = DecodeManifest(text); err != nil {
		return err
	}
	b.code = map[string][]byte{}
	for _, name := range slices.Sorted(maps.Keys(b.Files)) {
		if name == WeightsFile {
			continue
		}
		content, err := b.verified(name, func() ([]byte, error) { return fs.ReadFile(b.files, name) })
		if err != nil {
			return err
		}
		if extension := filepath.Ext(name); extension != ".c" && extension != ".h" {
			b.code[name] = content
		}
	}
	weights, err := b.verified(WeightsFile, readWeights)
	if err != nil {
		return err
	}
	return storage.Guard(func() (err error) {
		b.Weights, err = storage.DecodeSafetensors(weights)
		return err
	}, b.mapping)
}

func (b *Bundle) read(name string) ([]byte, error) {
	if len(b.code[name]) == 0 {
		return nil, fmt.Errorf("%w: %s is missing", ErrDamaged, name)
	}
	return b.code[name], nil
}

func (b *Bundle) verified(name string, read func() ([]byte, error)) ([]byte, error) {
	want := b.Files[name]
	switch info, err := fs.Stat(b.files, name); {
	case errors.Is(err, fs.ErrNotExist):
		return nil, fmt.Errorf("%w: %s is missing", ErrDamaged, name)
	case err != nil:
		return nil, err
	case !info.Mode().IsRegular() || info.Size() != want.Bytes:
		return nil, fmt.Errorf("%w: %s has %d bytes, not %d", ErrDamaged, name, info.Size(), want.Bytes)
	}
	content, err := read()
	if err != nil {
		return nil, err
	}
	defer storage.Release(b.mapping)
	return content, storage.Guard(func() error {
		if DescribeFile(content) != want {
			return fmt.Errorf("%w: %s does not match its checksum", ErrDamaged, name)
		}
		return nil
	}, b.mapping)
}

// decodeProgram reads and checks the content of a plan's file.
func decodeProgram(text []byte) (*Program, error) {
	program := &Program{}
	if err := json.Unmarshal(text, program); err != nil {
		return nil, err
	}
	if program.Plan == nil {
		return nil, errors.New("there is no plan")
	}
	for _, check := range program.Checks {
		if check.Buffer < 0 || check.Buffer >= len(program.Plan.Buffers) {
			return nil, fmt.Errorf("a check is of buffer %d of %d", check.Buffer, len(program.Plan.Buffers))
		}
		if check.Of != nil && !(&Signature{Outputs: []Spec{*check.Of}}).valid() {
			return nil, errors.New("a check has a length that is no formula")
		}
	}
	return program, executor.Verify(program.Plan)
}

// setUp binds the weights to a loaded plan.
func (b *Bundle) setUp(p *plan.Plan, executable plan.Executable) error {
	defer storage.Release(b.mapping)
	return storage.Guard(func() error {
		return b.copies.SetUp(p, executable, func(param *plan.Buffer, to []byte) error {
			values, err := b.Weights.Array(param.Name)
			if err == nil && len(values.Data) != len(to) {
				return fmt.Errorf("%w: parameter %q has %d bytes, not %d", ErrDamaged, param.Name, len(values.Data), len(to))
			}
			storage.Move(to, values.Data, b.mapping)
			return err
		})
	}, b.mapping)
}

// Close lets go of the weights, which nothing may use any more.
func (b *Bundle) Close() error { return errors.Join(b.copies.Free(), b.mapping.Close()) }
