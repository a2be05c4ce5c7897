package mcp

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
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
	switch {
	case m.method != "":
		o = append(o, member{"method", quote(m.method)})
		if m.params != nil {
			o = append(o, member{"params", m.params.encode()})
		}
	case m.failed():
		o = append(o, member{"error", m.err.encode()})
	default:
		o = append(o, member{"result", m.result.encode()})
	}
	out := o.encode()
	for _, lineBreak := range [...]string{"\n", "\r"} {
		if bytes.IndexByte(out, lineBreak[0]) >= 0 { // in valid JSON, only ever between tokens
			out = bytes.ReplaceAll(out, []byte(lineBreak), nil)
		}
	}
	return out
}

// maxBatch bounds the batches of revision 2025-03-26.
const maxBatch = 256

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
	items, err := parseList(data)
	if err == nil && (len(items) == 0 || len(items) > maxBatch) {
		err = fmt.Errorf("a batch must hold from 1 to %d messages", maxBatch)
	}
	if err != nil {
		return frame{messages: []*message{{unreadable: err}}}
	}
	f := frame{batch: true}
	for _, item := range items {
		f.messages = append(f.messages, parseMessage(item))
	}
	return f
}

func parseMessage(data []byte) *message {
	if bytes.Count(data, []byte("{"))+bytes.Count(data, []byte("[")) > action.MaxDepth {
		if o := outlineOf(data); o.deepest > action.MaxDepth {
			return o.refuse(fmt.Errorf("the message is nested deeper than %d levels", action.MaxDepth))
		}
	}
	m, err := parseEnvelope(data)
	if err != nil {
		return outlineOf(data).refuse(err)
	}
	return m
}

func parseEnvelope(data []byte) (*message, error) {
	o, err := parseObject(data)
	if err != nil {
		return nil, err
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

// outline keeps the top level of a message that streams past, with all that is nested left out. It
// finds the id of a message that is too large or too deep to parse, so that its sender gets an answer.
type outline struct {
	top               []byte
	depth, deepest    int
	inString, escaped bool
}

func outlineOf(data []byte) *outline {
	var o outline
	o.add(data)
	return &o
}

func (o *outline) add(data []byte) {
	for _, c := range data {
		depth := o.depth
		switch {
		case o.escaped:
			o.escaped = false
		case o.inString:
			o.escaped, o.inString = c == '\\', c != '"'
		case c == '"':
			o.inString = true
		case c == '{' || c == '[':
			o.depth++
			o.deepest = max(o.deepest, o.depth)
		case c == '}' || c == ']':
			o.depth--
		}
		if min(depth, o.depth) <= 1 && len(o.top) < 4096 {
			o.top = append(o.top, c)
		}
	}
}

func (o *outline) refuse(why error) *message {
	var values [][]byte
	_ = split(o.top, '{', func(value []byte) error { // what precedes an error is still of use
		values = append(values, value)
		return nil
	})
	m := &message{unreadable: why}
	for ; len(values) >= 2; values = values[2:] {
		switch name := unquote(values[0]); {
		case name == "id" && validID(values[1]):
			m.id = values[1]
		case name == "method":
			m.method = unquote(values[1])
		}
	}
	return m
}

var errTooLarge = fmt.Errorf("the message is larger than %d MiB", action.MaxMessage>>20)

// frameBuffer collects the pieces of a frame. Past the size limit it keeps only their outline.
type frameBuffer struct {
	data     []byte
	overflow *outline
}

func (b *frameBuffer) Write(piece []byte) (int, error) {
	if b.overflow == nil && len(b.data)+len(piece) > action.MaxMessage {
		b.overflow, b.data = outlineOf(b.data), nil
	}
	if b.overflow != nil {
		b.overflow.add(piece)
	} else {
		b.data = append(b.data, piece...)
	}
	return len(piece), nil
}

func (b *frameBuffer) empty() bool { return b.overflow == nil && len(bytes.TrimSpace(b.data)) == 0 }

func (b *frameBuffer) frame() frame {
	if b.overflow != nil {
		return frame{messages: []*message{b.overflow.refuse(errTooLarge)}}
	}
	return parseFrame(b.data)
}

// addLine adds the rest of r's current line.
func (b *frameBuffer) addLine(r *bufio.Reader) error {
	for {
		piece, err := r.ReadSlice('\n')
		_, _ = b.Write(piece)
		if !errors.Is(err, bufio.ErrBufferFull) {
			return err
		}
	}
}

// readBody reads an HTTP body that holds one frame.
func readBody(body io.Reader) (frame, error) {
	var b frameBuffer
	_, err := io.Copy(&b, io.LimitReader(body, 4*action.MaxMessage))
	return b.frame(), err
}

// readLines calls each with the frame on every line of r, until r ends.
func readLines(r io.Reader, each func(frame)) error {
	lines := bufio.NewReaderSize(r, 64<<10)
	for {
		var b frameBuffer
		err := b.addLine(lines)
		if !b.empty() {
			each(b.frame())
		}
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
	}
}
