//go:build corpus

package pii

import (
	"encoding/json"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/lidgate/lidgate/internal/lidtest"
)

type labelled struct {
	Text  string
	Scope []string
	Spans []struct {
		Start, End int
		Type       string
	}
}

// A value counts as found only when its kind and both of its ends are right.
func TestCorpus(t *testing.T) {
	data, err := os.ReadFile(lidtest.Corpus(t, "pii/pii.jsonl"))
	if err != nil {
		t.Fatal(err)
	}
	floors := map[string]float64{"EMAIL": 0.97, "CN_ID": 0.97, "BANK_CARD": 0.97, "IBAN": 0.97, "PHONE": 0.90, "US_SSN": 0}
	for name, floor := range floors {
		k := kind(1) << slices.Index(kindNames[:], strings.ToLower(name))
		var right, wanted, found float64
		for line := range strings.Lines(string(data)) {
			var row labelled
			if err := json.Unmarshal([]byte(line), &row); err != nil {
				t.Fatal(err)
			}
			if row.Scope != nil && !slices.Contains(row.Scope, name) {
				continue
			}
			got := slices.DeleteFunc(merge(all.find(row.Text, "")), func(v span) bool { return v.kind != k })
			found += float64(len(got))
			for _, want := range row.Spans {
				if want.Type != name {
					continue
				}
				wanted++
				if n := slices.IndexFunc(got, func(v span) bool { return v.start == want.Start && v.end == want.End }); n >= 0 {
					right++
					got = slices.Delete(got, n, n+1)
				} else {
					t.Logf("missed %s %q", name, row.Text[want.Start:want.End])
				}
			}
			for _, v := range got {
				t.Logf("wrong %s %q in %q", name, row.Text[v.start:v.end], row.Text)
			}
		}
		t.Logf("%s: %.0f values, recall %.4f, precision %.4f", name, wanted, right/wanted, right/found)
		if right == 0 || right/wanted < floor || right/found < floor {
			t.Errorf("%s is under %.2f", name, floor)
		}
	}
}
