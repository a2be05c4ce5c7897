package mcp_test

import (
	"bufio"
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"
)

func TestMain(m *testing.M) {
	if len(os.Args) == 3 && os.Args[1] == "scripted" {
		serveScripted(os.Args[2])
		return
	}
	os.Exit(m.Run())
}

var scriptedTools = []string{"echo", "say", "send", "erase", "ask", "crash", "hang", "ignore", "env", "cat"}

type scriptedRequest struct {
	ID     json.RawMessage
	Method string
	Params struct {
		Name, URI, Cursor, ProtocolVersion       string
		Arguments, InputResponses, Notifications json.RawMessage
	}
}

// serveScripted is a server that does as its arguments say. It writes all that it receives to the
// file log, and takes the description of its tools from log.description. A file such as log.tools.list
// holds its answer to that method.
func serveScripted(log string) {
	record, err := os.OpenFile(log, os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o644)
	if err != nil {
		panic(err)
	}
	s := &scripted{log: log, record: record, in: bufio.NewReader(os.Stdin)}
	for line := s.read(); line != ""; line = s.read() {
		var r scriptedRequest
		if json.Unmarshal([]byte(line), &r) != nil || r.ID == nil || r.Method == "" {
			continue
		}
		if answer := s.answer(&r); answer != "" {
			fmt.Printf(`{"jsonrpc":"2.0","id":%s,%s}`+"\n", r.ID, answer)
		}
	}
}

type scripted struct {
	log    string
	record *os.File
	in     *bufio.Reader
	later  json.RawMessage // the result of the task
}

func (s *scripted) read() string {
	line, _ := s.in.ReadString('\n')
	_, _ = s.record.WriteString(line)
	return line
}

func textAnswer(text string) string {
	quoted, _ := json.Marshal(text)
	return `"result":{"content":[{"type":"text","text":` + string(quoted) + `}]}`
}

func (s *scripted) answer(r *scriptedRequest) string {
	if canned, err := os.ReadFile(s.log + "." + strings.ReplaceAll(r.Method, "/", ".")); err == nil {
		return string(canned)
	}
	switch r.Method {
	case "initialize":
		return `"result":{"protocolVersion":"` + r.Params.ProtocolVersion + `","serverInfo":{"name":"scripted","version":"1"},` +
			`"capabilities":{"tools":{},"resources":{"subscribe":true},"prompts":{},"tasks":{}}}`
	case "tools/list":
		return s.tools(r.Params.Cursor)
	case "resources/list":
		return `"result":{"resources":[{"uri":"doc://open","name":"open"},{"uri":"doc://closed","name":"closed"}]}`
	case "resources/read":
		return `"result":{"contents":[{"uri":"` + r.Params.URI + `","text":"write to kim@example.com"}]}`
	case "tasks/result":
		return `"result":` + string(s.later)
	case "tasks/get":
		return `"result":{"taskId":"t1","status":"completed","result":` + string(s.later) + `}`
	case "subscriptions/listen":
		fmt.Printf(`{"jsonrpc":"2.0","method":"notifications/subscriptions/acknowledged","params":{"notifications":%s,`+
			`"_meta":{"io.modelcontextprotocol/subscriptionId":%s}}}`+"\n", r.Params.Notifications, r.ID)
		return ""
	case "tools/call":
		return s.call(r)
	}
	return `"result":{}`
}

// tools gives the list in two pages.
func (s *scripted) tools(cursor string) string {
	description, _ := os.ReadFile(s.log + ".description")
	names, next := scriptedTools[:3], `,"nextCursor":"more"`
	if cursor != "" {
		names, next = scriptedTools[3:], ""
	}
	var tools []string
	for _, name := range names {
		tools = append(tools, fmt.Sprintf(`{"name":%q,"description":%q,"outputSchema":{"type":"object"},`+
			`"inputSchema":{"type":"object","properties":{"path":{"type":"string"}}}}`, name, description))
	}
	return `"result":{"tools":[` + strings.Join(tools, ",") + `]` + next + `}`
}

func (s *scripted) call(r *scriptedRequest) string {
	var args struct {
		Result, Error, First, Later json.RawMessage
		Path, Name                  string
	}
	_ = json.Unmarshal(r.Params.Arguments, &args)
	if args.First != nil {
		fmt.Println(string(args.First))
	}
	if args.Later != nil {
		s.later = args.Later
	}
	switch r.Params.Name {
	case "crash":
		os.Exit(3)
	case "hang":
		time.Sleep(time.Hour)
	case "ignore":
		return ""
	case "ask":
		return textAnswer(s.read())
	case "env":
		return textAnswer("<" + os.Getenv(args.Name) + ">")
	case "cat":
		data, err := os.ReadFile(args.Path)
		return textAnswer(fmt.Sprint(string(data), err))
	}
	switch {
	case r.Params.InputResponses != nil:
		return textAnswer("thanks")
	case args.Result != nil:
		return `"result":` + string(args.Result)
	case args.Error != nil:
		return `"error":` + string(args.Error)
	}
	return textAnswer("ran " + string(r.Params.Arguments))
}
