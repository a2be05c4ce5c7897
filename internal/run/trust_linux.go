package run

import (
	"cmp"
	"crypto/sha1" //nolint:gosec // the checksum that Java's format prescribes
	"encoding/binary"
	"encoding/pem"
	"io"
	"os"
	"path"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/lidgate/lidgate/internal/policy/paths"
)

const ownRoots = ownFolder + "/ca.pem"

// trust is the files through which clients inside trust the run's CA beside the system's roots.
type trust struct {
	// system is the host's bundle. With no endpoint to reach it is left out, as every certificate
	// that a client can then see is the run's own.
	system string
	java   []string
}

// furnishTrust places the files, empty.
func (s *supervisor) furnishTrust(f *furniture) (t trust) {
	bundles := []string{"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/cert.pem", "/etc/ssl/ca-bundle.pem"}
	readable := func(file string) bool { return unix.Access(file, unix.R_OK) == nil }
	if i := slices.IndexFunc(bundles, readable); i >= 0 && s.plan.Network.Inspects {
		t.system = paths.Real(bundles[i])
		f.file(t.system, "")
	}
	t.java = javaStores()
	for _, file := range append(t.java, ownRoots) {
		f.file(file, "")
	}
	f.env["NODE_EXTRA_CA_CERTS"], f.env["DENO_CERT"] = ownRoots, ownRoots
	for _, name := range []string{"SSL_CERT_FILE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "REQUESTS_CA_BUNDLE", "PIP_CERT", "CARGO_HTTP_CAINFO", "AWS_CA_BUNDLE", "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH"} {
		f.env[name] = cmp.Or(t.system, ownRoots)
	}
	return t
}

// contents returns what each file holds, given the run's own certificates.
func (t trust) contents(own []byte) map[string][]byte {
	files, bundle := map[string][]byte{ownRoots: own}, own
	if t.system != "" {
		bundle = append(append(readWithRoom(t.system, len(own)+1), '\n'), own...)
		files[t.system] = bundle
	}
	for _, store := range t.java {
		var held []byte
		if t.system != "" {
			held = readWithRoom(store, len(own)+1024)
		}
		files[store] = keyStore(held, own, bundle)
	}
	return files
}

// readWithRoom reads a file into a buffer that has room for more, or returns nothing. Bundles are
// large enough for a second copy to show in the start-up time.
func readWithRoom(name string, room int) []byte {
	file, err := os.Open(name)
	if err != nil {
		return nil
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return nil
	}
	data := make([]byte, info.Size(), info.Size()+int64(room))
	n, _ := io.ReadFull(file, data)
	return data[:n]
}

// javaStores returns the files that Java takes its roots from. It reads no variable for them but
// JAVA_TOOL_OPTIONS, which makes every start print a line.
func javaStores() (stores []string) {
	candidates := []string{"/etc/ssl/certs/java/cacerts", "/etc/pki/java/cacerts"}
	if home := os.Getenv("JAVA_HOME"); home != "" {
		candidates = append(candidates, path.Join(home, "lib/security/cacerts"))
	}
	if java := onPath("java"); java != "" {
		candidates = append(candidates, path.Join(paths.Real(java), "../../lib/security/cacerts"))
	}
	for _, store := range candidates {
		if exists(store) {
			stores = append(stores, paths.Real(store))
		}
	}
	slices.Sort(stores)
	return slices.Compact(stores)
}

// keyStore returns a JKS file with Java's default password: the one held with the run's own
// certificates added or, if that is in another format, one made of the whole bundle.
func keyStore(held, own, bundle []byte) []byte {
	const header, trustedCertificate = "\xFE\xED\xFE\xED\x00\x00\x00\x02", 2
	order := binary.BigEndian
	store := order.AppendUint32([]byte(header), 0)
	if len(held) >= len(store)+sha1.Size && string(held[:len(header)]) == header {
		store, bundle = held[:len(held)-sha1.Size], own
	}
	text := func(s string) { store = append(order.AppendUint16(store, uint16(len(s))), s...) }
	count := int(order.Uint32(store[len(header):]))
	for block, rest := pem.Decode(bundle); block != nil; block, rest = pem.Decode(rest) {
		if block.Type != "CERTIFICATE" {
			continue
		}
		count++
		store = order.AppendUint32(store, trustedCertificate)
		text("lidgate-" + strconv.Itoa(count))
		store = order.AppendUint64(store, 0) // the date
		text("X.509")
		store = append(order.AppendUint32(store, uint32(len(block.Bytes))), block.Bytes...)
	}
	order.PutUint32(store[len(header):], uint32(count))
	sum := sha1.New() //nolint:gosec // as above
	sum.Write([]byte("\x00c\x00h\x00a\x00n\x00g\x00e\x00i\x00tMighty Aphrodite"))
	sum.Write(store)
	return sum.Sum(store)
}
