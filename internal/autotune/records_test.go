package autotune

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/latte/latte/internal/compiler/kernel"
	"github.com/latte/latte/internal/device/host"
	"github.com/latte/latte/internal/judge/testenv"
)

const sample, sampleHardware = "testdata/v1.json", "c, fp32, avx2, 2 threads, AMD EPYC amd64 family 25 model 1"

func TestVersion1IsImportedAndExported(t *testing.T) {
	t.Setenv("LATTE_CACHE_DIR", t.TempDir())
	if Chooser(sampleHardware) != nil {
		t.Error("an empty cache has a chooser")
	}
	if count, err := ImportRecords(sample); count != 3 || err != nil {
		t.Fatal(count, err)
	}
	if got := Chooser(sampleHardware)(kernel.Decision{Key: "0f6b1d4e9a3c5872"}); got != "winograd 4x4" {
		t.Errorf("chose %q", got)
	}
	if Chooser("other hardware") != nil {
		t.Error("the records apply to other hardware")
	}
	path := filepath.Join(t.TempDir(), "records.json")
	count, err := ExportRecords(path)
	got, _ := os.ReadFile(path)
	if want, _ := os.ReadFile(sample); count != 3 || err != nil || !bytes.Equal(got, want) {
		t.Errorf("%d, %v:\n%s", count, err, got)
	}
}

func TestImportRemovesNothing(t *testing.T) {
	t.Setenv("LATTE_CACHE_DIR", t.TempDir())
	table := Records{Winners, "any"}
	if err := table.Update(map[string]string{"key": "won"}); err != nil {
		t.Fatal(err)
	}
	// As PowerShell saves what it pipes.
	utf16 := "\xff\xfe" + strings.Join(strings.Split(`{"version": 1, "hardware": {"any": {"key": null}}}`, ""), "\x00") + "\x00"
	if count, err := ImportRecords(testenv.Write(t, t.TempDir(), "r.json", utf16)); count != 0 || err != nil || table.Read()["key"] != "won" {
		t.Error(count, err, table.Read())
	}
}

func TestBadFilesAreRefused(t *testing.T) {
	t.Setenv("LATTE_CACHE_DIR", t.TempDir())
	for content, want := range map[string]string{
		"":                                   "line 1",
		"{\n\"version\": 1,\n]":              "line 3",
		`{"version": 2, "hardware": []}`:     "version 2",
		`{"loss": 0.5}`:                      "not tuning records",
		`{"version": 1, "hardware": {"":3}}`: "not tuning records",
	} {
		_, err := ImportRecords(testenv.Write(t, t.TempDir(), "bad.json", content))
		testenv.WantError(t, err, "bad.json", want)
	}
}

// Each update opens the lock for itself, as another process would.
func TestConcurrentUpdatesLoseNothing(t *testing.T) {
	t.Setenv("LATTE_CACHE_DIR", t.TempDir())
	table := Records{Winners, "any"}
	var writers sync.WaitGroup
	for n := range 16 {
		writers.Go(func() {
			if err := table.Update(map[string]string{fmt.Sprint(n): "won", "absent": ""}); err != nil {
				t.Error(err)
			}
		})
	}
	writers.Wait()
	if got := table.Read(); len(got) != 16 {
		t.Errorf("got %v", got)
	}
}

func TestADamagedTableStartsAgain(t *testing.T) {
	t.Setenv("LATTE_CACHE_DIR", t.TempDir())
	table := Records{Winners, "any"}
	c, err := host.DefaultCache()
	if err != nil || c.Put(table.key(), []byte("{")) != nil || table.Read() != nil {
		t.Fatal(err, table.Read())
	}
	if err := table.Update(map[string]string{"key": "won"}); err != nil || table.Read()["key"] != "won" {
		t.Error(err, table.Read())
	}
}

func FuzzDecode(f *testing.F) {
	data, _ := os.ReadFile(sample)
	f.Add(data)
	f.Fuzz(func(t *testing.T, data []byte) {
		if got, err := decode(data); err == nil && got.Version != version {
			t.Errorf("accepted version %d", got.Version)
		}
	})
}
