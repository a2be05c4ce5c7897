package action

import (
	"crypto/rand"
	"encoding/base32"
	"encoding/binary"
	"time"
)

var idEncoding = base32.NewEncoding("0123456789abcdefghjkmnpqrstvwxyz").WithPadding(base32.NoPadding)

// NewID returns an id that cannot be guessed. Ids sort by time, so an index on them only appends.
func NewID() string {
	var raw [15]byte
	binary.BigEndian.PutUint64(raw[:], uint64(time.Now().UnixMilli())<<20)
	_, _ = rand.Read(raw[6:]) // never fails
	return idEncoding.EncodeToString(raw[:])
}
