package onnx

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strconv"

	"github.com/latte/latte/internal/data/storage"
)

// externalFiles holds the mapped data files of a model, by their resolved paths.
type externalFiles map[string]*storage.Mapped

// attach points t at its data, if that lies in a file beside the one at owner.
func (files externalFiles) attach(t *tensorProto, in fs.FS, owner string) error {
	if t.External == nil {
		return nil
	}
	if files == nil {
		return errors.New("it has external data, which only a model that is opened from a folder can have")
	}
	size, err := t.Size()
	if err != nil {
		return err
	}
	location := t.External["location"]
	content, err := files.open(in, owner, location)
	if err != nil {
		return fmt.Errorf("external data %q: %w", location, err)
	}
	offset, offsetErr := byteCount(t.External, "offset", 0)
	length, lengthErr := byteCount(t.External, "length", size)
	if err := errors.Join(offsetErr, lengthErr); err != nil {
		return fmt.Errorf("external data %q: %w", location, err)
	}
	if offset > len(content) || length > len(content)-offset {
		return fmt.Errorf("external data %q: truncated: it has %d bytes, but %d are wanted at offset %d", location, len(content), length, offset)
	}
	t.Raw = content[offset : offset+length : offset+length]
	return nil
}

func byteCount(entries map[string]string, key string, otherwise int) (int, error) {
	text, given := entries[key]
	if !given {
		return otherwise, nil
	}
	count, err := strconv.Atoi(text)
	if err != nil || count < 0 {
		return 0, fmt.Errorf("%s %q is not a number of bytes", key, text)
	}
	return count, nil
}

func (files externalFiles) open(in fs.FS, owner, location string) ([]byte, error) {
	path, err := confine(in, owner, location)
	if err != nil {
		return nil, err
	}
	if files[path] == nil {
		file, err := storage.MapIn(in, path)
		if err != nil {
			return nil, err
		}
		files[path] = file
	}
	return files[path].Bytes(), nil
}

// confine resolves a location, which must stay in the folder of the file at owner. Where that
// file is itself a link, as in the caches of model hubs, the folder that it leads to counts too.
func confine(in fs.FS, owner, location string) (string, error) {
	outside := errors.New("it lies outside the model's folder")
	if !filepath.IsLocal(location) {
		return "", outside
	}
	if in != nil {
		return filepath.Join(filepath.Dir(owner), location), nil
	}
	owner, err := filepath.Abs(owner)
	if err != nil {
		return "", err
	}
	path, err := filepath.EvalSymlinks(filepath.Join(filepath.Dir(owner), location))
	if err != nil {
		return "", err
	}
	if folder, err := filepath.EvalSymlinks(filepath.Dir(owner)); err == nil && within(folder, path) {
		return path, nil
	}
	if target, err := filepath.EvalSymlinks(owner); err == nil && within(filepath.Dir(target), path) {
		return path, nil
	}
	return "", outside
}

func within(folder, path string) bool {
	relative, err := filepath.Rel(folder, path)
	return err == nil && filepath.IsLocal(relative)
}

func (files externalFiles) close() (err error) {
	for _, file := range files {
		err = errors.Join(err, file.Close())
	}
	return err
}
