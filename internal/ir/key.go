package ir

import (
	"math/bits"
	"sync/atomic"
)

// Key is a structural hash, wide enough to stand for equality: expressions or
// indices with one key compute the same. It holds within one process.
type Key struct{ a, b uint64 }

func (k Key) with(word uint64) Key {
	a := scramble(k.a ^ word)
	return Key{a + k.b, scramble(bits.RotateLeft64(k.b, 29) + a + word)}
}

func (k Key) withKey(other Key) Key { return k.with(other.a).with(other.b) }

// scramble is one step of SplitMix64.
func scramble(x uint64) uint64 {
	x += 0x9e3779b97f4a7c15
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}

// serials orders things by creation, which keeps generated code the same from run to run.
var serials atomic.Uint64

// exprTable maps keys to expressions. Keys are hashes already, and most tables are
// small and short-lived, so this is several times faster than a Go map. The zero table is empty.
type exprTable struct {
	small [16]exprEntry
	large []exprEntry // replaces small; its length is a power of two
	count int
}

type exprEntry struct {
	key   Key
	value *Expr // nil in a free slot
}

func (t *exprTable) entries() []exprEntry {
	if t.large != nil {
		return t.large
	}
	return t.small[:]
}

// slot returns the entry of a key, or the free one where it belongs.
func (t *exprTable) slot(key Key) *exprEntry {
	entries := t.entries()
	for at := key.b; ; at++ {
		if entry := &entries[at&uint64(len(entries)-1)]; entry.value == nil || entry.key == key {
			return entry
		}
	}
}

func (t *exprTable) get(key Key) *Expr { return t.slot(key).value }

func (t *exprTable) set(key Key, value *Expr) {
	if old := t.entries(); 4*t.count >= 3*len(old) {
		t.large = make([]exprEntry, 4*len(old))
		for _, entry := range old {
			if entry.value != nil {
				*t.slot(entry.key) = entry
			}
		}
	}
	entry := t.slot(key)
	if entry.value == nil {
		t.count++
	}
	*entry = exprEntry{key, value}
}
