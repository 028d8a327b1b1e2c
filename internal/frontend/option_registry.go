package frontend

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync"
)

// registry names struct types. It is safe for concurrent use.
type registry struct {
	mutex sync.RWMutex
	names map[reflect.Type]string
	types map[string]reflect.Type
}

// LayerTypes holds the layer types of net.yaml. Package ensemble fills it.
var LayerTypes registry

var separators = strings.NewReplacer("_", "", "-", "")

// fold removes the differences between spellings such as max_pool and MaxPool.
func fold(name string) string { return separators.Replace(strings.ToLower(name)) }

// Add names the type of example, which is a struct or a pointer to one.
func (r *registry) Add(name string, example any) error {
	t := structOf(example)
	if t == nil || t.Kind() != reflect.Struct || fold(name) == "" {
		return fmt.Errorf("type %q needs a name and a struct, not %T", name, example)
	}
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if r.types[fold(name)] != nil || r.names[t] != "" {
		return fmt.Errorf("type %q (%s) is registered twice", name, t)
	}
	if r.types == nil {
		r.names, r.types = map[reflect.Type]string{}, map[string]reflect.Type{}
	}
	r.names[t], r.types[fold(name)] = name, t
	return nil
}

// Type returns the struct type of a name in any spelling, or nil.
func (r *registry) Type(name string) reflect.Type {
	r.mutex.RLock()
	defer r.mutex.RUnlock()
	return r.types[fold(name)]
}

// Name returns the name of value's type, or "" if it has none.
func (r *registry) Name(value any) string {
	r.mutex.RLock()
	defer r.mutex.RUnlock()
	return r.names[structOf(value)]
}

// Names returns all the names, sorted.
func (r *registry) Names() []string {
	r.mutex.RLock()
	defer r.mutex.RUnlock()
	return slices.Sorted(maps.Values(r.names))
}

func structOf(value any) reflect.Type {
	t := reflect.TypeOf(value)
	if t != nil && t.Kind() == reflect.Pointer {
		return t.Elem()
	}
	return t
}
