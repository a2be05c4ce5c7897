package examples

import (
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/lidgate/lidgate/internal/lidtest"
)

// run runs an example as its README says, and holds its output to one pattern a line.
func run(t *testing.T, example string, lines ...string) {
	t.Parallel()
	lidtest.Binary(t)
	lidtest.Need(t, "python3")
	out, err := exec.Command("./" + example + "/run").CombinedOutput()
	if err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	for _, line := range lines {
		if !regexp.MustCompile("(?m)^" + line + "$").Match(out) {
			t.Errorf("no line matches %s", line)
		}
	}
	if t.Failed() {
		t.Log(strings.TrimSpace(string(out)))
	}
}

func TestMail(t *testing.T) {
	const others, used = "refused: .* not the one and only recipient", "refused: this evidence has already been used"
	run(t, "mail", "500 reminders: 500 refused",
		"sam, with the boss in cc: "+others, "sam, with the boss in bcc: "+others, "sam and the boss in one list: "+others,
		"ada.*not three days late", "the boss.*executive", "joe.*not on the project", "sam, five days late: sent",
		"sam again, as task '41': "+used, "sam again, as task '041': "+used, "sam again, as task '41.0': "+used, "sam again, as task ' 41': "+used,
		"the mail server received: kim@example.com, sam@example.com")
}

func TestPipeline(t *testing.T) {
	run(t, "pipeline", `read orders: ran: \[\[1, 25.0\], \[2, 90.5\]\]`, "start a preset job: ran.*", "start another job: refused.*",
		"a job that succeeded: refused: that job did not fail", "another table's job: refused: that job is about another table",
		"another team's table: refused: you do not own that table", "an error about the disk: refused: the review answered no.*",
		"drop the table instead: refused.*", "an error about the schema: ran.*", "the same job again: refused: this evidence has already been used")
}
