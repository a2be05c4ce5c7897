package mcp

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/lidgate/lidgate/internal/action"
)

// The error codes of JSON-RPC and MCP. JSON-RPC leaves codeRefused to applications.
const (
	codeParse          = -32700
	codeInvalidRequest = -32600
	codeNoMethod       = -32601
	codeInvalidParams  = -32602
	codeInternal       = -32603
	codeHeaderMismatch = -32020
	codeNoCapability   = -32021
	codeBadVersion     = -32022
	codeURLElicitation = -32042
	codeRefused        = -31403
)

// message is a JSON-RPC request, notification or response.
type message struct {
	id     []byte
	method string
	params object
	result object
	err    object
	// unreadable says why the message is refused. Only id and method, if found, are then set.
	unreadable error
}

func (m *message) isRequest() bool { return m.method != "" && m.id != nil }

func (m *message) failed() bool { return m.err != nil }

func (m *message) code() int {
	code, _ := strconv.Atoi(string(m.err.get("code")))
	return code
}

func success(result object) *message { return &message{result: result} }

func failure(code int, format string, args ...any) *message {
	text := fmt.Sprintf(format, args...)
	return &message{err: object{{"code", []byte(strconv.Itoa(code))}, {"message", quote(text)}}}
}

func (m *message) withData(data object) *message {
	return &message{err: m.err.with("data", data.encode())}
}

// to returns the response m addressed to the request id.
func (m *message) to(id []byte) *message {
	if id == nil {
		id = []byte("null")
	}
	return &message{id: id, result: m.result, err: m.err}
}

// encode returns m with no line break, so that it is one message on every transport.
func (m *message) encode() []byte {
	o := append(make(object, 0, 4), member{"jsonrpc", []byte(`"2.0"`)})
	if m.id != nil {
		o = append(o, member{"id", m.id})
	}
	key, body := "result", m.result
	if m.method != "" {
		o, key, body = append(o, member{"method", quote(m.method)}), "params", m.params
	} else if m.failed() {
		key, body = "error", m.err
	}
	hasBody := body != nil || m.method == ""
	if hasBody {
		o = append(o, member{key, nil})
	}
	// The body may be large, so it is copied once, with room for the end of a line.
	out := o.appendTo(make([]byte, 0, o.size()+body.size()+2))
	if hasBody {
		out = append(body.appendTo(out[:len(out)-1]), '}')
	}
	for _, lineBreak := range [...]string{"\n", "\r"} {
		if bytes.IndexByte(out, lineBreak[0]) >= 0 { // in valid JSON, only ever between tokens
			out = bytes.ReplaceAll(out, []byte(lineBreak), nil)
		}
	}
	return out
}

// maxBatch bounds the batches of revision 2025-03-26.
const maxBatch = 256

var (
	errBatchSize = fmt.Errorf("a batch must hold from 1 to %d messages", maxBatch)
	errTooDeep   = fmt.Errorf("the message is nested deeper than %d levels", action.MaxDepth)
	errTooLarge  = fmt.Errorf("the message is larger than %d MiB", action.MaxMessage>>20)
)

// frame is what arrives in one piece: a message or a batch.
type frame struct {
	messages []*message
	batch    bool
}

func parseFrame(data []byte) frame {
	data = bytes.TrimSpace(bytes.TrimPrefix(data, []byte("\uFEFF")))
	if len(data) == 0 || data[0] != '[' {
		return frame{messages: []*message{parseMessage(data)}}
	}
	f, err := frame{batch: true}, validate(data, lenient()...)
	if err == nil {
		_, err = split(data, '[', func(item []byte) error {
			if len(f.messages) == maxBatch {
				return errBatchSize
			}
			f.messages = append(f.messages, parseMessage(item))
			return nil
		})
	}
	if err != nil || len(f.messages) == 0 {
		return frame{messages: []*message{{unreadable: cmp.Or(err, errBatchSize)}}}
	}
	return f
}

func parseMessage(data []byte) *message {
	var m *message
	var err error
	if isWellFormed(data) {
		m, err = parseEnvelope(data)
	} else if err = validate(data, lenient()...); err == nil {
		// A request's arguments stay as they are, for the gate to refuse.
		if m, err = parseEnvelope(data); err == nil && !m.isRequest() {
			m, err = parseEnvelope(wellFormed(data))
		}
	}
	if err == nil {
		return m
	}
	o := outlineOf(data)
	if o.deepest > action.MaxDepth {
		err = errTooDeep
	}
	return o.refuse(err)
}

func parseEnvelope(data []byte) (*message, error) {
	o, depth, err := parseObjectAndDepth(data)
	if err != nil || depth > action.MaxDepth {
		return nil, cmp.Or(err, errTooDeep)
	}
	m := &message{method: o.text("method"), id: o.get("id")}
	switch {
	case o.text("jsonrpc") != "2.0":
		err = errors.New(`"jsonrpc" must be "2.0"`)
	case m.method != "" && m.id != nil && !validID(m.id):
		err = errors.New(`"id" must be a short string or a number`)
	case m.method != "":
		m.params, err = parseObject(o.get("params"))
	case o.has("error"):
		m.err, err = parseObject(o.get("error"))
	case o.get("result") != nil:
		m.result, err = parseObject(o.get("result"))
	default:
		err = errors.New(`a message needs "method", "result" or "error"`)
	}
	return m, err
}

func validID(id []byte) bool {
	return len(id) > 0 && len(id) <= 512 && strings.IndexByte(`"-0123456789`, id[0]) >= 0
}

// complaint answers a message that is unreadable.
func (m *message) complaint() *message {
	code := codeInvalidRequest
	if m.id == nil && m.method == "" {
		code = codeParse
	}
	why := strings.TrimPrefix(m.unreadable.Error(), "jsontext: ")
	return failure(code, "Lidgate cannot read this message: %s", why).to(m.id)
}
