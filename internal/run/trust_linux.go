package run

import (
	"crypto/sha1" //nolint:gosec // the checksum that Java's format prescribes
	"encoding/binary"
	"encoding/pem"
	"os"
	"path"
	"slices"
	"strconv"

	"github.com/lidgate/lidgate/internal/policy/paths"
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
			if roots, err := os.ReadFile(system); err == nil {
				bundle, file = slices.Concat(roots, []byte("\n"), own), paths.Real(system)
				f.mounts = append(f.mounts, sandbox.Mount{Kind: sandbox.File, Path: file, Data: bundle})
				break
			}
		}
	}
	for _, name := range []string{"SSL_CERT_FILE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "REQUESTS_CA_BUNDLE", "PIP_CERT", "CARGO_HTTP_CAINFO", "AWS_CA_BUNDLE", "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH"} {
		f.env[name] = file
	}
	if stores := javaStores(); len(stores) > 0 {
		data := keyStore(bundle)
		for _, store := range stores {
			f.mounts = append(f.mounts, sandbox.Mount{Kind: sandbox.File, Path: store, Data: data})
		}
	}
	return f, nil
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

// keyStore returns PEM certificates as a JKS file with Java's default password.
func keyStore(bundle []byte) []byte {
	const magic, version, trustedCertificate = 0xFEEDFEED, 2, 2
	order := binary.BigEndian
	store := order.AppendUint32(order.AppendUint32(order.AppendUint32(make([]byte, 0, len(bundle)), magic), version), 0)
	text := func(s string) { store = append(order.AppendUint16(store, uint16(len(s))), s...) }
	count := 0
	for block, rest := pem.Decode(bundle); block != nil; block, rest = pem.Decode(rest) {
		if block.Type != "CERTIFICATE" {
			continue
		}
		count++
		store = order.AppendUint32(store, trustedCertificate)
		text("root-" + strconv.Itoa(count))
		store = order.AppendUint64(store, 0) // the date
		text("X.509")
		store = append(order.AppendUint32(store, uint32(len(block.Bytes))), block.Bytes...)
	}
	order.PutUint32(store[8:], uint32(count))
	sum := sha1.New() //nolint:gosec // as above
	sum.Write([]byte("\x00c\x00h\x00a\x00n\x00g\x00e\x00i\x00tMighty Aphrodite"))
	sum.Write(store)
	return sum.Sum(store)
}
