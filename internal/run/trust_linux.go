package run

import (
	"crypto/sha1" //nolint:gosec // the checksum that Java's format prescribes
	"encoding/binary"
	"encoding/pem"
	"io"
	"os"
	"path"
	"slices"
	"strconv"

	"github.com/lidgate/lidgate/internal/sandbox"
)

// trust makes clients inside trust the run's CA beside the system's roots.
func (s *supervisor) trust() (furniture, error) {
	f := furniture{env: map[string]string{}}
	own, err := s.proxy.Certificates()
	if err != nil {
		return f, err
	}
	bundle, file := own, ownFolder+"/ca.pem"
	f.file(file, string(own))
	f.env["NODE_EXTRA_CA_CERTS"], f.env["DENO_CERT"] = file, file
	// With no endpoint to reach, every certificate that a client can see is the run's own.
	if s.plan.Network.Inspects {
		for _, system := range []string{"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/cert.pem", "/etc/ssl/ca-bundle.pem"} {
			if roots := readWithRoom(system, len(own)+1); len(roots) > 0 {
				bundle, file = append(append(roots, '\n'), own...), realPath(system)
				f.mounts = append(f.mounts, sandbox.Mount{Kind: sandbox.File, Path: file, Data: bundle})
				break
			}
		}
	}
	for _, name := range []string{"SSL_CERT_FILE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "REQUESTS_CA_BUNDLE", "PIP_CERT", "CARGO_HTTP_CAINFO", "AWS_CA_BUNDLE", "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH"} {
		f.env[name] = file
	}
	for _, store := range javaStores() {
		var held []byte
		if s.plan.Network.Inspects {
			held = readWithRoom(store, len(own)+1024)
		}
		data := keyStore(held, own, bundle)
		f.mounts = append(f.mounts, sandbox.Mount{Kind: sandbox.File, Path: store, Data: data})
	}
	return f, nil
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
		candidates = append(candidates, path.Join(realPath(java), "../../lib/security/cacerts"))
	}
	for _, store := range candidates {
		if exists(store) {
			stores = append(stores, realPath(store))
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
