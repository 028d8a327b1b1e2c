package engine

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/latte/latte/internal/data/array"
	"github.com/latte/latte/internal/data/format"
	"github.com/latte/latte/internal/data/storage"
	"github.com/latte/latte/internal/frontend/caffe"
)

// maxIndex is the limit on the bytes of an index of shards.
const maxIndex = 64 << 20

// weightFile is an open file of named arrays.
type weightFile struct {
	path string
	format.Arrays
}

type inMemory map[string]array.Array

func (m inMemory) Names() []string { return slices.Sorted(maps.Keys(m)) }

func (m inMemory) ArrayIn(_ *storage.Spill, name string) (array.Array, error) { return m[name], nil }

func hasExtension(path, extension string) bool {
	return strings.EqualFold(filepath.Ext(path), extension)
}

// open returns the file that holds each array of path, which is a file of weights or an index of shards.
func (s *weightStore) open(path string) (map[string]*weightFile, error) {
	if hasExtension(path, ".json") {
		return s.openShards(path)
	}
	return s.openFile(path)
}

// openFile maps a file of weights, which s then owns. A new format is added here, or to format.DecodeArchive.
func (s *weightStore) openFile(path string) (map[string]*weightFile, error) {
	file := &weightFile{path: path}
	mapping, err := storage.ReadMappedIn(s.files, path, func(content []byte) (err error) {
		if hasExtension(path, ".caffemodel") {
			arrays, err := caffe.DecodeWeights(content)
			file.Arrays = inMemory(arrays)
			return err
		}
		file.Arrays, err = format.DecodeArchive(content)
		return err
	})
	if err != nil {
		return nil, err
	}
	s.mappings = append(s.mappings, mapping)
	if tensors, is := file.Arrays.(*storage.Safetensors); is {
		maps.Copy(s.Metadata, tensors.Metadata)
	}
	return file.byName(), nil
}

func (f *weightFile) byName() map[string]*weightFile {
	holders := map[string]*weightFile{}
	for _, name := range f.Names() {
		holders[name] = f
	}
	return holders
}

// openShards follows an index such as model.safetensors.index.json, which says
//
//	{"weight_map": {"fc.weight": "model-00001-of-00002.safetensors", ...}}
func (s *weightStore) openShards(path string) (map[string]*weightFile, error) {
	text, err := format.ReadTextIn(s.files, path, maxIndex)
	if err != nil {
		return nil, err
	}
	var index struct {
		Shards map[string]string `json:"weight_map"`
	}
	if err := json.Unmarshal(text, &index); err != nil {
		return nil, fmt.Errorf("%s: is damaged, or no index of shards: %w", path, err)
	} else if len(index.Shards) == 0 {
		return nil, fmt.Errorf("%s: is no index of shards: it has no weight_map", path)
	}
	holders, shards := map[string]*weightFile{}, map[string]map[string]*weightFile{}
	for _, name := range slices.Sorted(maps.Keys(index.Shards)) {
		shard := index.Shards[name]
		if !filepath.IsLocal(shard) {
			err = errors.New("it lies outside the index's folder")
		} else if shards[shard] == nil {
			shards[shard], err = s.openFile(filepath.Join(filepath.Dir(path), shard))
		}
		if holders[name] = shards[shard][name]; err == nil && holders[name] == nil {
			err = fmt.Errorf("it lacks %.200q", name)
		}
		if err != nil {
			return nil, fmt.Errorf("%s: shard %.200q: %w", path, shard, err)
		}
	}
	return holders, nil
}
