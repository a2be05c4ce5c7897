// Package console_test drives the console in Chromium, against `lidgate serve`.
package console_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/lidgate/lidgate/internal/lidtest"
)

type browser struct {
	t    *testing.T
	ctx  context.Context
	name string
}

func newBrowser(t *testing.T, name string, width, height int64, emulate ...chromedp.EmulateViewportOption) *browser {
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(lidtest.Need(t, "chromium")), chromedp.DisableGPU,
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true), chromedp.Flag("lang", "en-US"),
		chromedp.WSURLReadTimeout(2*time.Minute), chromedp.StartTimeout(2*time.Minute))
	if os.Geteuid() == 0 {
		options = append(options, chromedp.NoSandbox)
	}
	ctx, cancel := context.WithTimeout(context.Background(), 8*time.Minute)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewExecAllocator(ctx, options...)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewContext(ctx)
	t.Cleanup(cancel)
	b := &browser{t, ctx, name}
	b.do(chromedp.EmulateViewport(width, height, emulate...))
	return b
}

func (b *browser) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	if err := chromedp.Do(b.ctx, steps...); err != nil {
		b.t.Fatal(err)
	}
}

func (b *browser) eval(script string) string {
	b.t.Helper()
	text, err := chromedp.Run(b.ctx, chromedp.Evaluate[string]("String("+script+")", chromedp.EvalAwaitPromise))
	if err != nil {
		b.t.Fatalf("%s: %v", script, err)
	}
	return text
}

func (b *browser) until(script string) {
	b.t.Helper()
	for limit := time.Now().Add(time.Minute); b.eval("Boolean("+script+")") != "true"; time.Sleep(50 * time.Millisecond) {
		if time.Now().After(limit) {
			b.t.Fatalf("timed out waiting for %s; the page says:\n%s", script, b.eval("document.body.innerText"))
		}
	}
}

// see waits until some element that selector matches shows each text.
func (b *browser) see(selector string, texts ...string) {
	b.t.Helper()
	for _, text := range append(texts, "") {
		b.until(fmt.Sprintf("[...document.querySelectorAll(%q)].some(e => e.checkVisibility() && e.innerText.includes(%q))", selector, text))
	}
}

// click presses the mouse where the element is, so it fails on one that something covers.
func (b *browser) click(selector string) {
	b.t.Helper()
	b.see(selector)
	b.do(chromedp.Click(chromedp.CSS(selector)))
}

func (b *browser) write(selector, text string) {
	b.t.Helper()
	b.see(selector)
	b.eval(fmt.Sprintf("document.querySelector(%q).value = ''", selector))
	b.do(chromedp.SendKeys(chromedp.CSS(selector), text))
}

func (b *browser) visit(view string) { b.t.Helper(); b.click(`nav a[href="#/` + view + `"]`) }

func (b *browser) open(url string) {
	b.t.Helper()
	b.do(chromedp.Navigate("about:blank"), chromedp.Navigate(url))
}

func (b *browser) signIn(token string) {
	b.t.Helper()
	b.write("[name=token]", token)
	b.click(".sign-in button.solid")
}

// look checks what must hold on every page, and saves a picture if LIDGATE_SCREENSHOTS names a folder.
func (b *browser) look(page string) {
	b.t.Helper()
	if b.eval("document.documentElement.scrollWidth <= visualViewport.width && visualViewport.scale === 1") != "true" {
		b.t.Errorf("%s is wider than the screen", page)
	}
	if found := b.eval(`[...document.querySelectorAll("main img, main script, main b, .banner:not(:empty)")].map(e => e.outerHTML)`); found != "" {
		b.t.Errorf("%s has %s", page, found)
	}
	if text := b.eval("document.body.innerText"); strings.ContainsAny(text, "\u202e\u0430") || strings.Contains(text, "undefined") {
		b.t.Errorf("%s shows %+q", page, text)
	}
	if dir := os.Getenv("LIDGATE_SCREENSHOTS"); dir != "" {
		picture, err := chromedp.Run(b.ctx, chromedp.CaptureScreenshot())
		if err == nil {
			err = os.WriteFile(filepath.Join(dir, b.name+"-"+page+".png"), picture, 0o644)
		}
		if err != nil {
			b.t.Fatal(err)
		}
	}
}
