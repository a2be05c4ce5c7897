package action

import (
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Printable makes an agent's text safe to show a person on one line. It escapes control and
// invisible characters, and those that pass for ASCII: full-width and mathematical forms, and
// Cyrillic or Greek letters in a word that also has Latin ones.
func Printable(s string) string {
	if !strings.ContainsFunc(s, func(r rune) bool { return r < ' ' || r > '~' }) {
		return s
	}
	var b strings.Builder
	for word := range strings.SplitAfterSeq(s, " ") {
		latin := strings.ContainsFunc(word, func(r rune) bool { return r < utf8.RuneSelf && unicode.IsLetter(r) })
		for i, r := range word {
			switch {
			case r == utf8.RuneError && !strings.HasPrefix(word[i:], "\uFFFD"):
				b.WriteString(`\x` + strconv.FormatUint(uint64(word[i]), 16))
			case !unicode.IsPrint(r) || unicode.Is(deceptive, r) || latin && unicode.In(r, lookAlikeScripts...):
				quoted := strconv.QuoteRuneToASCII(r)
				b.WriteString(quoted[1 : len(quoted)-1])
			default:
				b.WriteRune(r)
			}
		}
	}
	return b.String()
}

var lookAlikeScripts = []*unicode.RangeTable{unicode.Cyrillic, unicode.Greek, unicode.Armenian, unicode.Cherokee}

// deceptive holds characters that count as printable, yet show as nothing or as ASCII.
var deceptive = &unicode.RangeTable{
	R16: []unicode.Range16{
		{Lo: 0x034F, Hi: 0x034F, Stride: 1}, // grapheme joiner
		{Lo: 0x115F, Hi: 0x1160, Stride: 1}, // Hangul fillers
		{Lo: 0x2010, Hi: 0x2012, Stride: 1}, // hyphens
		{Lo: 0x2024, Hi: 0x2024, Stride: 1}, // one-dot leader
		{Lo: 0x2044, Hi: 0x2044, Stride: 1}, // fraction slash
		{Lo: 0x2215, Hi: 0x2215, Stride: 1}, // division slash
		{Lo: 0x2800, Hi: 0x2800, Stride: 1}, // blank Braille
		{Lo: 0x3164, Hi: 0x3164, Stride: 1}, // Hangul filler
		{Lo: 0xFE00, Hi: 0xFE0F, Stride: 1}, // variation selectors
		{Lo: 0xFF0D, Hi: 0xFF19, Stride: 1}, // full-width - . / and digits
		{Lo: 0xFF20, Hi: 0xFF5A, Stride: 1}, // full-width @ and letters
		{Lo: 0xFFA0, Hi: 0xFFA0, Stride: 1}, // half-width Hangul filler
	},
	R32: []unicode.Range32{
		{Lo: 0x1D400, Hi: 0x1D7FF, Stride: 1}, // mathematical letters and digits
		{Lo: 0xE0100, Hi: 0xE01EF, Stride: 1}, // more variation selectors
	},
}

// Clip cuts s to at most limit bytes, on a character's edge, and marks the cut.
func Clip(s string, limit int) string {
	if len(s) <= limit {
		return s
	}
	return strings.ToValidUTF8(s[:max(limit-len("…"), 0)], "") + "…"
}
