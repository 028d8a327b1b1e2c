package main

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/latte/latte/internal/data/storage"
)

// fileKind is a kind of file that a command writes.
type fileKind struct {
	name string
	// extensions mark a file as one of this kind. The first is the usual one.
	extensions []string
	// begins recognises the first bytes of one that is named otherwise.
	begins func(start []byte) bool
}

var (
	weightsFile = fileKind{"a file of weights", []string{".safetensors", ".onnx", ".checkpoint"}, storage.IsSafetensors}
	arrayFile   = fileKind{"an array", []string{".npy"}, func(start []byte) bool { return bytes.HasPrefix(start, []byte("\x93NUMPY")) }}
	pageFile    = fileKind{"a page", []string{".html", ".htm"}, beginsWith("<!doctype html>")}
	recordsFile = fileKind{"a file of tuning records", []string{".json"}, beginsWith("{\n  \"version\"")}
)

func beginsWith(lower string) func([]byte) bool {
	return func(start []byte) bool { return bytes.HasPrefix(bytes.ToLower(start), []byte(lower)) }
}

func hasExtension(path string, extensions ...string) bool {
	return slices.Contains(extensions, strings.ToLower(filepath.Ext(path)))
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// sameFile reports whether two paths lead to one file, however they are spelled.
func sameFile(a, b string) bool {
	first, err := os.Stat(a)
	second, other := os.Stat(b)
	return err == nil && other == nil && os.SameFile(first, second)
}

// mayReplace refuses a path that holds a file of another kind, which a slip of the hand would otherwise cost.
// Whatever else is wrong with the path is for the writer to report.
func (k fileKind) mayReplace(path string) error {
	info, err := os.Stat(path)
	if err != nil || !info.Mode().IsRegular() || info.Size() == 0 || hasExtension(path, k.extensions...) {
		return nil
	}
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	start := make([]byte, 16)
	if n, _ := file.Read(start); k.begins(start[:n]) {
		return nil
	}
	return usagef("%s exists and is not %s: give a name that ends in %s", path, k.name, k.extensions[0])
}
