package gate

import "sync"

// generation is how many entries a recent map keeps for certain. It holds at most twice as many.
const generation = 8192

// recent is a map that forgets its older half when it fills, so memory stays flat.
type recent[K comparable, V any] struct {
	mu         sync.Mutex
	young, old map[K]V
}

func (r *recent[K, V]) get(key K) (V, bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	value, ok := r.young[key]
	if !ok {
		value, ok = r.old[key]
	}
	return value, ok
}

func (r *recent[K, V]) put(key K, value V) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.young == nil || len(r.young) >= generation {
		r.old, r.young = r.young, make(map[K]V, len(r.young))
	}
	r.young[key] = value
}
