package policy

import (
	"testing"

	"github.com/lidgate/lidgate/internal/action"
)

func TestOnlyAnExactMatchLowersAnEndpointsEffect(t *testing.T) {
	p, err := Parse("p.yaml", []byte("endpoints:\n  POST mail.test/**: {effect: send}\n  POST mail.test/drafts: {effect: write}"))
	if err != nil {
		t.Fatal(err)
	}
	for path, want := range map[string]action.Effect{"/drafts": action.Writes, "/Drafts": action.Sends, "/drafts/": action.Sends, "/out": action.Sends} {
		u, err := action.ParseURL("https://mail.test" + path)
		if got := p.Endpoint("POST", &u).Effect; err != nil || got != want {
			t.Errorf("%s: %s, %v; want %s", path, got, err, want)
		}
	}
}
