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
