package policy

import (
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v4"
)

func (d *decoder) scalar(n *yaml.Node, v reflect.Value, f *Field) *Error {
	bad := func(want string) *Error {
		return d.pos(n).errorf("%s cannot be %q", f.Key, n.Value).hint("%s", want)
	}
	if !strings.HasPrefix(n.ShortTag(), "!!") || v.Type() == reflect.TypeFor[Expr]() && d.startsWithBang(n) {
		return d.pos(n).errorf("%s starts with !", f.Key).hint("put the whole value in quotes")
	}
	switch p := v.Addr().Interface().(type) {
	case *Text:
		*p = Text{n.Value, d.pos(n)}
	case *Expr:
		p.Text, p.Pos, p.key = n.Value, d.pos(n), f.Key
		d.exprs = append(d.exprs, p)
	case *time.Duration:
		var ok bool
		if *p, ok = ParseDuration(n.Value); !ok {
			return bad("write a duration with its unit, such as 30s, 10m, 2h or 7d")
		}
	case *Size:
		var ok bool
		if *p, ok = parseSize(n.Value); !ok {
			return bad("write a size such as 512MiB or 2G")
		}
	case *bool:
		if n.Decode(p) != nil {
			return bad("write true or false")
		}
	default:
		return plainScalar(n.Value, v, f, bad)
	}
	return nil
}

func plainScalar(text string, v reflect.Value, f *Field, bad func(string) *Error) *Error {
	if v.Kind() == reflect.String {
		if len(f.Enum) > 0 {
			i := slices.IndexFunc(f.Enum, func(choice string) bool { return strings.EqualFold(choice, text) })
			if i < 0 {
				return bad(Suggest(text, f.Enum))
			}
			text = f.Enum[i]
		}
		v.SetString(text)
		return nil
	}
	number, err := strconv.ParseFloat(strings.ReplaceAll(text, "_", ""), 64)
	switch {
	case err != nil || math.IsNaN(number) || number < 0 || number > 1e15:
		return bad("write a number that is not negative")
	case v.CanFloat():
		v.SetFloat(number)
	case !v.CanInt() || number != math.Trunc(number):
		return bad("write a whole number")
	default:
		v.SetInt(int64(number))
	}
	return nil
}

// ParseDuration reads a duration that is not negative, in Go's units or in days.
func ParseDuration(text string) (time.Duration, bool) {
	if days, err := strconv.ParseUint(strings.TrimSuffix(text, "d"), 10, 16); err == nil && strings.HasSuffix(text, "d") {
		return time.Duration(days) * 24 * time.Hour, true
	}
	d, err := time.ParseDuration(text)
	return d, err == nil && d >= 0
}

// parseSize takes K, M, G and T as powers of 1,024, with or without a B or iB after them.
func parseSize(text string) (Size, bool) {
	text = strings.TrimSuffix(strings.TrimSuffix(strings.ToUpper(text), "B"), "I")
	shift := 0
	if i := strings.IndexAny(text, "KMGT"); i >= 0 && i == len(text)-1 {
		text, shift = text[:i], 10*(1+strings.IndexByte("KMGT", text[i]))
	}
	number, err := strconv.ParseFloat(strings.TrimSpace(text), 64)
	number = math.Ldexp(number, shift)
	return Size(number), err == nil && number >= 0 && number < 1<<62
}
