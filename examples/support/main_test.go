package main

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/lidgate/lidgate/internal/lidtest"
)

func TestExample(t *testing.T) {
	out, err := exec.Command("go", "run", ".", "-lidgate", lidtest.Binary(t)).CombinedOutput()
	if err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	t.Logf("%s", out)
	answers := strings.Split(strings.TrimSpace(string(out)), "\n\n")
	wants := []string{
		`"status":"shipped"`, "\n[]", `{"city":"Hangzhou","id":2,"name":"Wei","phone":"****"}]`, `"hits":0`, `[{"id":7},{"id":8}]`,
		"customers.card", `the table "staff"`, "catalogue", "several statements", `[{"id":9,"status":"held"}]`, "does not grant delete",
	}
	if len(answers) != len(wants) {
		t.Fatalf("%d answers, want %d", len(answers), len(wants))
	}
	for i, want := range wants {
		if !strings.Contains(answers[i], want) {
			t.Errorf("want %s in\n%s", want, answers[i])
		}
	}
	for _, withheld := range []string{"412 34", "13800138000", "4111", "Zed", "98000", "kim.berg", "margin"} {
		if strings.Contains(string(out), withheld) {
			t.Errorf("%q got out", withheld)
		}
	}
}
