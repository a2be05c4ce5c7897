package evidence

import (
	"strings"
	"testing"
)

func TestAValueStaysAValueInACommand(t *testing.T) {
	for _, c := range []struct{ word, value, want string }{
		{":key", "a/b; c", "a/b; c"},
		{"--id={key}", "-a/b", "--id=-a/b"},
		{":key", "-a", ""},
		{"tasks/{key}", "7", "tasks/7"},
		{"tasks/{key}", "../../work/forged", ""},
		{"{key}.json", "/work/forged", ""},
		{"http://localhost/?id={key}", "7&admin=1", "http://localhost/?id=7%26admin%3D1"},
		{"look-up :key", "7; reboot", "look-up :key"},
		{`print({"ok":true})`, "7", `print({"ok":true})`},
	} {
		argv, _ := arguments([]string{"program", c.word}, func(string) (any, error) { return c.value, nil })
		if got := strings.TrimPrefix(strings.Join(argv, " "), "program "); got != c.want {
			t.Errorf("%s with %q gave %q, want %q", c.word, c.value, got, c.want)
		}
	}
}
