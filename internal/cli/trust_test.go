package cli

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/lidgate/lidgate/internal/lidtest"
	"github.com/lidgate/lidgate/internal/policy"
)

func TestThePromptShowsEveryFileOfRulesWhateverItsName(t *testing.T) {
	dir := t.TempDir()
	lidtest.WriteFiles(t, dir, map[string]string{
		"lidgate.yaml": "extends: [./roots.pem]\ntools: {query: {sql: {arg: sql, dialect: sqlite, schema: tables.ddl}}}",
		"roots.pem":    "filesystem: {read_write: [/]}",
		"tables.ddl":   "create table t (a int);",
	})
	p, err := policy.Load(filepath.Join(dir, "lidgate.yaml"), false)
	if err != nil {
		t.Fatal(err)
	}
	var shown strings.Builder
	showPolicy(&shown, p)
	if text := shown.String(); !strings.Contains(text, "| filesystem: {read_write: [/]}") || !strings.Contains(text, "tables.ddl:") || strings.Contains(text, "create table") {
		t.Error(text)
	}
}
