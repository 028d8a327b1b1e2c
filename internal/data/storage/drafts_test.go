package storage

import (
	"io"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/latte/latte/internal/judge/testenv"
)

func TestOnlyDeadDraftsAreRemoved(t *testing.T) {
	dir, longAgo := t.TempDir(), time.Now().Add(-time.Hour)
	const dead, live = ".ABCDEFGHIJKLMNOPQRSTUVWXYZ.partial", ".234567GHIJKLMNOPQRSTUVWXYZ.partial"
	stays := map[string]bool{".w5577006791947779410": false, dead: false, live: true, ".w1": true, ".v5577006791947779410": true, "w.partial": true}
	for name := range stays {
		if path := testenv.Write(t, dir, name, "half"); name != live {
			_ = os.Chtimes(path, longAgo, longAgo)
		}
	}
	path := filepath.Join(dir, "w")
	if err := Replace(path, 0o666, func(io.Writer) error { RemoveDrafts(path); return nil }); err != nil {
		t.Error("the draft in use was removed:", err)
	}
	for name, want := range stays {
		if _, err := os.Stat(filepath.Join(dir, name)); (err == nil) != want {
			t.Errorf("%s: %v", name, err)
		}
	}
}
