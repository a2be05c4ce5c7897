package pii

import (
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

func stream(m *Masker, s string, size int) (string, error) {
	var out strings.Builder
	w := m.Writer(&out)
	for part := range slices.Chunk([]byte(s), size) {
		if _, err := w.Write(part); err != nil {
			break
		}
	}
	err := w.Close()
	return out.String(), err
}

// A stream gives what the whole text gives, wherever it is cut.
func FuzzStream(f *testing.F) {
	for _, c := range masked {
		f.Add(c[0]+"\n"+c[0], uint8(0))
		f.Add(c[0]+"\n"+c[0], uint8(6))
	}
	f.Fuzz(func(t *testing.T, s string, size uint8) {
		if got, err := stream(&all, s, int(size)+1); got != Text(s) || err != nil {
			t.Fatalf("%q\nstream %q, %v\n whole %q", s, got, err, Text(s))
		}
	})
}

func TestValuesCrossTheWindowOfALongLine(t *testing.T) {
	const values = ` SSN 123456789 电话１３８１２３４５６７８ {"password":"a b","n":13812345678} `
	for _, edge := range []int{window - maxValue, window} {
		for back := range len(values) {
			s := strings.Repeat("_", edge-back) + values + strings.Repeat("_", window)
			if got, _ := stream(&all, s, 50_000); got != Text(s) {
				t.Fatalf("%d before %d: %q", back, edge, strings.Trim(got, "_"))
			}
		}
	}
}

func TestWriterReleasesLinesAndHoldsLittle(t *testing.T) {
	var out strings.Builder
	if _, err := all.Writer(&out).Write([]byte("kim@a.com\n1381234")); err != nil || out.String() != "k***@a.com\n" {
		t.Fatalf("got %q, %v", &out, err)
	}
	for _, unit := range []string{"x", "kim@a.com ", "password=", "sk-a-", "1 ", keyBegins + "PRIVATE KEY-----\n"} {
		w := all.Writer(io.Discard)
		if _, err := w.Write([]byte(strings.Repeat(unit, 8*window/len(unit)))); err != nil {
			t.Fatal(err)
		}
		if size := cap(w.held) + cap(w.out); size > 4*window {
			t.Errorf("%q: holds %d bytes", unit, size)
		}
	}
}

// Each of these once made the scanner read to the end of the text and then go on from the start of
// it, which at this size would outlast any test run.
func TestRepeatsTakeOnePass(t *testing.T) {
	for _, unit := range []string{"password=${", "pwd=/", "token=x1*", "密码=${"} {
		if got := Text(strings.Repeat(unit, 1<<20/len(unit)) + hidden + " kim@a.com"); !strings.HasSuffix(got, " k***@a.com") {
			t.Errorf("%q: the end is %q", unit, got[len(got)-20:])
		}
	}
}

// Random joins of the pieces that the scanner reacts to reach corners that byte fuzzing seldom does.
func TestJoinedPieces(t *testing.T) {
	pieces := []string{
		"password", `"password":`, "token", "密码", "=", ":", `"`, `\"`, `\`, "'", " ", "\n", "[", "]", "{", "}", ",", "-", "+", "(", ")", ".",
		"13812345678", "4111111111111111", "1", "e", "kim", "@a.com", "://", "\u200b", "１", `\u0031`, "<", ">", "</", "Bearer ", "&",
		keyBegins + "PRIVATE KEY-----", random, "null", "name", "value", "：", "--", " - ", `"""`, "b", "]]>", "<![CDATA[", "${",
	}
	own := mustNew(t, Config{Mask: Kinds(), Patterns: map[string]string{"own": `kim.{0,3}`}})
	r := rand.New(rand.NewPCG(1, 2))
	for range 60_000 {
		var s string
		for range 1 + r.IntN(9) {
			s += pieces[r.IntN(len(pieces))]
		}
		want, _ := own.Text(s)
		if got, _ := stream(own, s, 1+r.IntN(9)); got != want {
			t.Fatalf("%q\nstream %q\n whole %q", s, got, want)
		}
		assertJSONStaysValid(t, s)
	}
}
