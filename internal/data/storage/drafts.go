package storage

import (
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

var (
	draftNumber = regexp.MustCompile(`^[0-9]{10,19}$`)
	// The drafts that older releases left have neither their file's name nor a lock, so only their age tells that they are dead.
	oldDraft = regexp.MustCompile(`^\.[A-Z2-7]{26}\.partial$`)
)

// RemoveDrafts removes what Replace has left beside path in processes that were killed. It spares a draft
// that is being written, and says nothing of one that it cannot remove.
func RemoveDrafts(path string) {
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		path = resolved
	}
	entries, _ := os.ReadDir(filepath.Dir(path))
	for _, entry := range entries {
		draft := filepath.Join(filepath.Dir(path), entry.Name())
		number, own := strings.CutPrefix(entry.Name(), "."+filepath.Base(path))
		if entry.Type().IsRegular() && (own && draftNumber.MatchString(number) && !isHeld(draft) || oldDraft.MatchString(entry.Name()) && isIdle(draft)) {
			_ = os.Remove(draft)
		}
	}
}

// hold marks a draft as in use until it is closed, or its process ends. It reports whether another has done so already.
func hold(draft *os.File) (taken bool) {
	return errors.Is(unix.Flock(int(draft.Fd()), unix.LOCK_EX|unix.LOCK_NB), unix.EWOULDBLOCK)
}

func isHeld(path string) bool {
	draft, err := os.Open(path)
	if err != nil {
		return true
	}
	defer func() { _ = draft.Close() }()
	return hold(draft)
}

func isIdle(path string) bool {
	info, err := os.Stat(path)
	return err == nil && time.Since(info.ModTime()) > time.Minute
}
