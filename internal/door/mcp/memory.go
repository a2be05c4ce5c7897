package mcp

import (
	"slices"
	"sync"

	"github.com/lidgate/lidgate/internal/action"
)

// The bounds of each memory of a session.
const (
	maxRemembered      = 1024
	maxRememberedBytes = action.MaxMessage
)

// memory is a map that forgets its oldest entries.
type memory[V any] struct {
	mu     sync.Mutex
	values map[string]V
	order  []remembered
	bytes  int
}

type remembered struct {
	key   string
	bytes int
}

// put stores a value that holds about so many bytes.
func (m *memory[V]) put(key string, value V, bytes int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.forget(key); m.values == nil {
		m.values = map[string]V{}
	}
	bytes += len(key)
	for len(m.order) > 0 && (len(m.order) >= maxRemembered || m.bytes+bytes > maxRememberedBytes) {
		m.forget(m.order[0].key)
	}
	m.values[key], m.order, m.bytes = value, append(m.order, remembered{key, bytes}), m.bytes+bytes
}

func (m *memory[V]) get(key string) V {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.values[key]
}

// take returns an entry to one caller only.
func (m *memory[V]) take(key string) V {
	m.mu.Lock()
	defer m.mu.Unlock()
	defer m.forget(key)
	return m.values[key]
}

func (m *memory[V]) forget(key string) {
	if i := slices.IndexFunc(m.order, func(r remembered) bool { return r.key == key }); i >= 0 {
		m.bytes -= m.order[i].bytes
		m.order = slices.Delete(m.order, i, i+1)
		delete(m.values, key)
	}
}
