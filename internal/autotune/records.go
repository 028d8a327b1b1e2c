package autotune

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"

	"github.com/latte/latte/internal/compiler/kernel"
	"github.com/latte/latte/internal/data/format"
	"github.com/latte/latte/internal/data/storage"
	"github.com/latte/latte/internal/device/host"
)

// version is that of the one format of an entry of the cache and of an exported file:
//
//	{"version": 1, "hardware": {HARDWARE: {KEY: VALUE, ...}, ...}}
const version = 1

// maxBytes is the limit on a file that is imported.
const maxBytes = 64 << 20

// The kinds of table.
const (
	// Winners gives the option to take for a decision's key.
	Winners = "tuning"
	// trials lists the options that have lost, so that a search can resume.
	trials = "trials"
	// peaks gives the measured limits of the hardware.
	peaks = "peaks"
)

type file struct {
	Version  int                          `json:"version"`
	Hardware map[string]map[string]string `json:"hardware"`
}

func decode(data []byte) (f file, err error) {
	err = json.Unmarshal(data, &f)
	if syntax, is := errors.AsType[*json.SyntaxError](err); is {
		return file{}, fmt.Errorf("line %d: not tuning records: %w", 1+bytes.Count(data[:syntax.Offset], []byte("\n")), err)
	}
	switch {
	case f.Version > version:
		return file{}, fmt.Errorf("the records have version %d, and this lattec reads up to %d", f.Version, version)
	case err != nil || f.Version < 1 || f.Hardware == nil:
		return file{}, errors.New(`not tuning records, which hold a "version" and a table for each "hardware"`)
	}
	return f, nil
}

// Records is the records of one kind for one kind of hardware.
type Records struct{ Kind, Hardware string }

func (t Records) key() host.CacheKey {
	return host.NewCacheKey(t.Kind, fmt.Sprint(version), t.Hardware)
}

// Read returns the records. A table that is missing or damaged has none.
func (t Records) Read() map[string]string {
	c, err := host.DefaultCache()
	if err != nil {
		return nil // Compiling reports a bad cache.
	}
	return read(c, t.key()).Hardware[t.Hardware]
}

func read(c *host.Cache, key host.CacheKey) (f file) {
	if data, found := c.Get(key); found {
		f, _ = decode(data)
	}
	return f
}

// Update changes the given records and no others, whatever other processes do meanwhile. An empty value removes its record.
func (t Records) Update(changes map[string]string) error {
	c, err := host.DefaultCache()
	if err != nil {
		return err
	}
	unlock, err := c.Lock()
	if err != nil {
		return err
	}
	defer unlock()
	merged := map[string]string{}
	maps.Copy(merged, read(c, t.key()).Hardware[t.Hardware])
	maps.Copy(merged, changes)
	maps.DeleteFunc(merged, func(_, value string) bool { return value == "" })
	data, err := json.Marshal(file{version, map[string]map[string]string{t.Hardware: merged}})
	if err != nil {
		return err
	}
	return c.Put(t.key(), data)
}

// Chooser returns what takes the recorded winners. It is nil if there are none, which spares compiling their keys.
func Chooser(hardware string) kernel.Chooser {
	winners := Records{Winners, hardware}.Read()
	if len(winners) == 0 {
		return nil
	}
	return func(d kernel.Decision) string { return d.Among(winners) }
}

// ExportRecords writes the winners for all hardware to a file, and counts them.
func ExportRecords(path string) (count int, err error) {
	c, err := host.DefaultCache()
	if err != nil {
		return 0, err
	}
	entries, err := c.List(Winners)
	if err != nil {
		return 0, err
	}
	all := file{version, map[string]map[string]string{}}
	for _, entry := range entries {
		for hardware, winners := range read(c, entry.CacheKey).Hardware {
			all.Hardware[hardware], count = winners, count+len(winners)
		}
	}
	data, err := json.MarshalIndent(all, "", "  ")
	if err != nil {
		return 0, err
	}
	return count, storage.WriteFile(path, append(data, '\n'), 0o644)
}

// ImportRecords adds the winners in a file to the cache, in place of any with the same keys, and counts them.
func ImportRecords(path string) (count int, err error) {
	data, err := format.ReadText(path, maxBytes)
	if err != nil {
		return 0, err
	}
	f, err := decode(data)
	if err != nil {
		return 0, fmt.Errorf("%s: %w", path, err)
	}
	for hardware, winners := range f.Hardware {
		maps.DeleteFunc(winners, func(_, option string) bool { return option == "" }) // To Update it would mean "remove".
		if err := (Records{Winners, hardware}).Update(winners); err != nil {
			return count, err
		}
		count += len(winners)
	}
	return count, nil
}
