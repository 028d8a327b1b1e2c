package executor

import "sync"

// InstanceLock guards an instance on any device. It holds the executable's lock for
// reading too, so that holding that for writing is enough to change every instance.
type InstanceLock struct {
	Owner *sync.RWMutex
	own   sync.Mutex
}

// Lock waits for the instance, and for any change to its executable.
func (l *InstanceLock) Lock() {
	l.Owner.RLock()
	l.own.Lock()
}

// Unlock undoes Lock.
func (l *InstanceLock) Unlock() {
	l.own.Unlock()
	l.Owner.RUnlock()
}
