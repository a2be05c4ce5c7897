package mcp

import (
	"strconv"
	"testing"
)

func TestMemoryIsBounded(t *testing.T) {
	for bytes, want := range map[int]int{0: maxRemembered, maxRememberedBytes / 4: 3} {
		var m memory[int]
		for i := range 2000 {
			m.put(strconv.Itoa(i), i, bytes)
			m.put(strconv.Itoa(i), i, bytes)
		}
		if len(m.values) != want || m.take("1999") != 1999 || m.get("1999") != 0 || m.get("1998") != 1998 {
			t.Errorf("%d entries of %d bytes are kept, want the latest %d", len(m.order), bytes, want)
		}
	}
}
