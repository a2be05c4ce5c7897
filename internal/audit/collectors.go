package audit

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/lidgate/lidgate/internal/action"
	"github.com/lidgate/lidgate/internal/policy"
	"github.com/lidgate/lidgate/internal/store"
)

// send returns nil only once the collector has the whole batch.
func send(ctx context.Context, c action.Collector, batch []store.Sealed) (err error) {
	ctx, cancel := context.WithTimeout(ctx, sendTimeout)
	defer cancel()
	for _, field := range []*string{&c.File, &c.Syslog, &c.HTTP, &c.OTLP, &c.CAFile} {
		if *field, err = policy.Expand(*field); err != nil {
			return err
		}
	}
	if err := c.Validate(); err != nil {
		return err
	}
	lines := make([][]byte, len(batch))
	for i := range batch {
		if lines[i], err = encode(&batch[i], c.Format); err != nil {
			return err
		}
	}
	switch {
	case c.File != "":
		return appendFile(c.File, joinLines(lines))
	case c.Syslog != "":
		return sendSyslog(ctx, c, batch, lines)
	case c.OTLP != "":
		return sendOTLP(ctx, c, batch, lines)
	}
	_, err = post(ctx, c, c.HTTP, "application/x-ndjson", joinLines(lines))
	return err
}

func joinLines(lines [][]byte) []byte { return append(bytes.Join(lines, []byte("\n")), '\n') }

// appendFile opens the file each time, so it can be rotated. It follows no link out of its folder.
func appendFile(path string, lines []byte) error {
	dir, err := os.OpenRoot(filepath.Dir(path))
	if err != nil {
		return err
	}
	defer dir.Close()
	file, err := dir.OpenFile(filepath.Base(path), os.O_RDWR|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	if !info.Mode().IsRegular() {
		return errors.New("it is not a regular file")
	}
	// A crash or a full disk may have left half a line, which must not swallow the next.
	last := []byte{'\n'}
	if _, _ = file.ReadAt(last, info.Size()-1); last[0] != '\n' {
		lines = append([]byte{'\n'}, lines...)
	}
	if _, err := file.Write(lines); err != nil {
		return err
	}
	return file.Sync()
}

func tlsConfig(c action.Collector) (*tls.Config, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if c.CAFile == "" {
		return config, nil
	}
	pem, err := os.ReadFile(c.CAFile)
	if config.RootCAs = x509.NewCertPool(); err == nil && !config.RootCAs.AppendCertsFromPEM(pem) {
		err = fmt.Errorf("%s holds no PEM certificate", c.CAFile)
	}
	return config, err
}

func post(ctx context.Context, c action.Collector, address, contentType string, body []byte) ([]byte, error) {
	config, err := tlsConfig(c)
	if err != nil {
		return nil, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, address, bytes.NewReader(body))
	if err != nil {
		return nil, errors.Unwrap(err)
	}
	request.Header.Set("Content-Type", contentType)
	for name, value := range c.Headers {
		if value, err = policy.Expand(value); err != nil {
			return nil, err
		}
		request.Header.Set(name, value)
	}
	client := http.Client{
		Transport: &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: config, DisableKeepAlives: true},
		// A redirect to a sign-in page would end in a 200 for records that nobody took.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	response, err := client.Do(request)
	if err != nil {
		return nil, errors.Unwrap(err) // without the URL, which may hold a secret
	}
	defer response.Body.Close()
	switch {
	case response.StatusCode == http.StatusRequestEntityTooLarge:
		return nil, errTooLarge
	case response.StatusCode/100 != 2:
		return nil, fmt.Errorf("it answered %d %s", response.StatusCode, http.StatusText(response.StatusCode))
	}
	return io.ReadAll(io.LimitReader(response.Body, 64<<10))
}

// rejectedError is OTLP's partial success, which the protocol forbids us to retry.
type rejectedError struct {
	Count   json.Number `json:"rejectedLogRecords"`
	Message string      `json:"errorMessage"`
}

func (e rejectedError) Error() string {
	return fmt.Sprintf("it rejected %s records, which stay in the store: %s", e.Count, action.Clip(e.Message, 200))
}

type object = map[string]any

func otlpAttributes(pairs ...string) (all []object) {
	for i := 0; i < len(pairs); i += 2 {
		if pairs[i+1] != "" {
			all = append(all, object{"key": pairs[i], "value": object{"stringValue": pairs[i+1]}})
		}
	}
	return all
}

func sendOTLP(ctx context.Context, c action.Collector, batch []store.Sealed, lines [][]byte) error {
	records := make([]object, len(batch))
	for i := range batch {
		r := &batch[i].Record
		number, text := 9, "INFO"
		if warns(r) {
			number, text = 13, "WARN"
		}
		records[i] = object{
			"timeUnixNano": fmt.Sprint(r.Time.UnixNano()), "severityNumber": number, "severityText": text,
			"eventName": "lidgate." + r.Kind, "body": object{"stringValue": string(lines[i])},
			"attributes": otlpAttributes("log.record.uid", r.ID, "session.id", r.Session, "user.name", r.User, "gen_ai.agent.name", r.Agent,
				"lidgate.task", r.Task, "lidgate.role", r.Role, "lidgate.verdict", string(r.Verdict), "lidgate.rule", r.Rule),
		}
	}
	body, err := action.Encode(object{"resourceLogs": []object{{
		"resource":  object{"attributes": otlpAttributes("service.name", "lidgate")},
		"scopeLogs": []object{{"scope": object{"name": "lidgate"}, "logRecords": records}},
	}}})
	if err != nil {
		return err
	}
	u, _ := url.Parse(c.OTLP) // Validate has parsed it
	if u.Path == "" || u.Path == "/" {
		u.Path = "/v1/logs"
	}
	answer, err := post(ctx, c, u.String(), "application/json", body)
	var parsed struct{ PartialSuccess rejectedError }
	if err == nil && json.Unmarshal(answer, &parsed) == nil && parsed.PartialSuccess.Count != "" && parsed.PartialSuccess.Count != "0" {
		return parsed.PartialSuccess
	}
	return err
}

// warns reports whether a record deserves more than the lowest severity.
func warns(r *action.Record) bool { return r.Verdict == action.Deny || r.Kind == kindAlert }

// syslogMessage is RFC 5424, under the facility "log audit".
func syslogMessage(r *action.Record, host string, line []byte) []byte {
	const facility, warning, info = 13, 4, 6
	severity := info
	if warns(r) {
		severity = warning
	}
	return fmt.Appendf(nil, "<%d>1 %s %s lidgate - audit - %s", facility*8+severity, r.Time.UTC().Format("2006-01-02T15:04:05.000000Z"), host, line)
}

func dialSyslog(ctx context.Context, c action.Collector) (net.Conn, error) {
	u, _ := url.Parse(c.Syslog) // Validate has parsed it
	var dialer net.Dialer
	switch u.Scheme {
	case "unix":
		return dialer.DialContext(ctx, "unixgram", u.Path)
	case "tls":
		config, err := tlsConfig(c)
		if err != nil {
			return nil, err
		}
		return (&tls.Dialer{Config: config}).DialContext(ctx, "tcp", u.Host)
	}
	return dialer.DialContext(ctx, "tcp", u.Host)
}

func sendSyslog(ctx context.Context, c action.Collector, batch []store.Sealed, lines [][]byte) error {
	conn, err := dialSyslog(ctx, c)
	if err != nil {
		return err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.SetDeadline(time.Now()) })()
	_, datagrams := conn.(*net.UnixConn)
	var stream []byte
	for i, line := range lines {
		message := syslogMessage(&batch[i].Record, hostname(), line)
		if !datagrams {
			stream = fmt.Appendf(stream, "%d %s", len(message), message)
		} else if _, err := conn.Write(message); errors.Is(err, syscall.EMSGSIZE) {
			return errTooLarge
		} else if err != nil {
			return err
		}
	}
	if datagrams {
		return nil
	}
	if _, err := conn.Write(stream); err != nil {
		return err
	}
	// Syslog has no receipts. A server that closes cleanly after our end has at least read it all.
	if err := conn.(interface{ CloseWrite() error }).CloseWrite(); err != nil {
		return err
	}
	_, err = io.Copy(io.Discard, conn)
	return err
}
