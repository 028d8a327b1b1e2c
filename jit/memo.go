package jit

import "sync"

// memo is a map for concurrent use whose look-ups allocate nothing.
type memo[K comparable, V any] struct {
	mu     sync.RWMutex
	values map[K]V
}

// lookupBytes finds a string key without making the string.
func lookupBytes[V any](m *memo[string, V], key []byte) (V, bool) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	value, ok := m.values[string(key)]
	return value, ok
}

func (m *memo[K, V]) store(key K, value V) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.values == nil {
		m.values = map[K]V{}
	}
	m.values[key] = value
}

// get returns key's value, and makes it if there is none. Errors are not remembered.
func (m *memo[K, V]) get(key K, create func(K) (V, error)) (V, error) {
	m.mu.RLock()
	value, ok := m.values[key]
	m.mu.RUnlock()
	if ok {
		return value, nil
	}
	value, err := create(key)
	if err == nil {
		m.store(key, value)
	}
	return value, err
}
