package mcp

import (
	"slices"
	"sync"
)

// maxRemembered bounds each memory of a session.
const maxRemembered = 1024

// memory is a map that forgets its oldest entries.
type memory[V any] struct {
	mu     sync.Mutex
	values map[string]V
	order  []string
}

func (m *memory[V]) put(key string, value V) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.values == nil {
		m.values = map[string]V{}
	}
	if _, known := m.values[key]; !known {
		m.order = append(m.order, key)
	}
	m.values[key] = value
	if len(m.order) > maxRemembered {
		delete(m.values, m.order[0])
		m.order = m.order[1:]
	}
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
	value, found := m.values[key]
	if found {
		delete(m.values, key)
		m.order = slices.DeleteFunc(m.order, func(k string) bool { return k == key })
	}
	return value
}

func (m *memory[V]) clear() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.values, m.order = nil, nil
}
