package bench

import (
	"fmt"
	"io"
	"math/rand/v2"
	"regexp"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/lidgate/lidgate/internal/inspect/pii"
	"github.com/lidgate/lidgate/internal/inspect/screen"
)

// maskingRegexp is the peer: the same eight kinds as one expression. It does less, as it has no
// checksums, keywords or full-width forms, and knows fewer secrets.
const maskingRegexp = `[\w.+-]+@[\w-]+(?:\.[\w-]+)+` +
	`|\b1[3-9]\d[ -]?\d{4}[ -]?\d{4}\b|\+\d[\d -]{6,16}\d|\(?\b\d{3}\)?[ .-]\d{3}[.-]\d{4}\b` +
	`|\b\d{17}[\dXx]\b|\b(?:\d{4}[ -]?){3}\d{1,7}\b|\b[A-Z]{2}\d{2}(?: ?[A-Z0-9]){11,30}\b|\b\d{3}-\d{2}-\d{4}\b` +
	`|(?i:password|passwd|pwd)"?\s*[:=]\s*\S+` +
	`|\b(?:sk-|gh[pousr]_|xox[bpars]-|AKIA|AIza|eyJ)[\w.-]{16,}|-----BEGIN [A-Z ]*PRIVATE KEY-----`

// maskingSample returns 1 MiB of logs, JSON, code and Chinese. One line in every has a value to mask.
func maskingSample(every int) string {
	r := rand.New(rand.NewPCG(1, 2))
	var b strings.Builder
	for n := 0; b.Len() < 1<<20; n++ {
		switch {
		case n%every == 0:
			fmt.Fprintf(&b, "客户 user%d@example.com 电话138%08d, card 4111 1111 1111 1111, password=x%d\n", n, r.IntN(1e8), n)
		case n%4 == 0:
			fmt.Fprintf(&b, "2027-01-02T15:04:05.%03dZ INFO request %016x served in %d ms from 10.0.%d.7\n", r.IntN(1000), r.Uint64(), r.IntN(900), r.IntN(256))
		case n%4 == 1:
			fmt.Fprintf(&b, `{"id": %d, "status": "shipped", "total": %.2f, "note": "leave at the front desk"}`+"\n", r.IntN(1e7), r.Float64()*500)
		case n%4 == 2:
			b.WriteString("\tif err := store.Save(ctx, order); err != nil { return fmt.Errorf(\"saving the order: %w\", err) }\n")
		default:
			b.WriteString("您的订单已经发货，预计三天内送达。如有问题，请联系在线客服。\n")
		}
	}
	return b.String()
}

// BenchmarkMasking runs both sides in turn, so that the ratio holds on a busy machine.
func BenchmarkMasking(b *testing.B) {
	re := regexp.MustCompile(maskingRegexp)
	for _, every := range []int{101, 1} {
		text := maskingSample(every)
		b.Run(fmt.Sprintf("values-in-1-line-of-%d", every), func(b *testing.B) {
			var ours, peer time.Duration
			for b.Loop() {
				start := time.Now()
				masked := pii.Text(text)
				ours += time.Since(start)
				start = time.Now()
				replaced := re.ReplaceAllLiteralString(text, "****")
				peer += time.Since(start)
				if strings.Contains(masked, "4111 1111") || strings.Contains(replaced, "4111 1111") {
					b.Fatal("a card was not masked")
				}
			}
			megabytes := float64(b.N*len(text)) / 1e6
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(megabytes/ours.Seconds(), "lidgate-MB/s")
			b.ReportMetric(megabytes/peer.Seconds(), "regexp-MB/s")
			b.ReportMetric(float64(peer)/float64(ours), "x-faster-than-regexp")
		})
	}
}

// BenchmarkMaskingGiB reports the largest live heap while 1 GiB streams through, above the heap at the start.
func BenchmarkMaskingGiB(b *testing.B) {
	masker, err := pii.New(pii.Config{Mask: pii.Kinds()})
	if err != nil {
		b.Fatal(err)
	}
	live := func() float64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return float64(stats.HeapAlloc) / (1 << 20)
	}
	for name, lineEnd := range map[string]string{"lines": "\n", "one-line": " "} {
		chunk := []byte(strings.ReplaceAll(maskingSample(101), "\n", lineEnd))
		b.Run(name, func(b *testing.B) {
			b.SetBytes(int64(len(chunk)) << 10)
			base, peak := live(), 0.0
			for b.Loop() {
				w := masker.Writer(io.Discard)
				for n := range 1 << 10 {
					if _, err := w.Write(chunk); err != nil {
						b.Fatal(err)
					}
					if n%64 == 63 {
						peak = max(peak, live()-base)
					}
				}
				if err := w.Close(); err != nil {
					b.Fatal(err)
				}
			}
			b.ReportMetric(peak, "live-MiB")
		})
	}
}

func BenchmarkMaskingCleanRecord(b *testing.B) {
	args := []byte(`{"id": 70412, "fields": ["status", "updated"], "path": "/srv/orders/2027"}`)
	b.ReportAllocs()
	for b.Loop() {
		pii.Text("GET https://api.example.com/repos/acme/shop/issues?page=2")
		pii.JSON(args)
	}
}

func BenchmarkScreen(b *testing.B) {
	text := maskingSample(101)
	b.SetBytes(int64(len(text)))
	for b.Loop() {
		if sign := screen.Text(text); sign != "" {
			b.Fatal(sign)
		}
	}
}
