package soak

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"
)

// gauge is something that a process can leak.
type gauge struct {
	name string
	// slack is the rise that heaps, caches and pools explain.
	slack int
}

var (
	memory      = gauge{"KiB of memory", 8 << 10}
	descriptors = gauge{"descriptors", 4}
	// The store opens up to four connections, of three files each, and the last may be needed only late.
	storeFiles = gauge{"descriptors of the store", 9}
	threads    = gauge{"threads", 6}
	children   = gauge{"children", 2}
	goroutines = gauge{"goroutines", 6}
)

type sample map[gauge]int

func read(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

// numberAfter returns the number on the line that starts with key.
func numberAfter(t *testing.T, text, key string) (n int) {
	t.Helper()
	_, rest, _ := strings.Cut(text, "\n"+key)
	if _, err := fmt.Sscan(rest, &n); err != nil {
		t.Fatalf("no %q in:\n%s", key, text)
	}
	return n
}

// measure counts only anonymous memory, as the kernel drops the program's own pages at will.
func measure(t *testing.T, pid int) sample {
	dir := fmt.Sprint("/proc/", pid)
	status := read(t, dir+"/status")
	open, err := os.ReadDir(dir + "/fd")
	if err != nil {
		t.Fatal(err)
	}
	s := sample{memory: numberAfter(t, status, "RssAnon:"), threads: numberAfter(t, status, "Threads:"), storeFiles: 0, children: 0}
	for _, fd := range open {
		if file, _ := os.Readlink(dir + "/fd/" + fd.Name()); strings.Contains(filepath.Base(file), ".db") {
			s[storeFiles]++
		} else {
			s[descriptors]++
		}
	}
	for _, other := range eachProcess("status") {
		if numberAfter(t, other, "PPid:") == pid {
			s[children]++
		}
	}
	return s
}

// abort ends the process, which has Go print each goroutine's stack.
func (p *process) abort() (goroutines int, stacks string) {
	p.t.Helper()
	_, _ = p.Process.Signal(syscall.SIGABRT), p.Wait()
	_, stacks, _ = strings.Cut(p.complaints.String(), "SIGABRT")
	if goroutines = strings.Count(stacks, "\ngoroutine "); goroutines == 0 {
		p.t.Fatalf("%s printed no stacks:\n%.2000s", p.Args[1], &p.complaints)
	}
	return goroutines, stacks
}

// eachProcess reads one file of every process that lets it.
func eachProcess(file string) map[string]string {
	texts := map[string]string{}
	paths, _ := filepath.Glob("/proc/[0-9]*")
	for _, dir := range paths {
		if data, err := os.ReadFile(dir + "/" + file); err == nil && len(data) > 0 {
			texts[dir] = string(data)
		}
	}
	return texts
}

func cpuTime(t *testing.T, pid int) (total time.Duration) {
	_, stat, _ := strings.Cut(read(t, fmt.Sprintf("/proc/%d/stat", pid)), ") ")
	for _, field := range strings.Fields(stat)[11:15] {
		ticks, _ := strconv.Atoi(field)
		total += time.Duration(ticks) * 10 * time.Millisecond
	}
	return total
}

// trend is a gauge's median in each quarter of a run.
type trend struct {
	gauge
	quarters [4]int
}

func trends(samples []sample) (all []trend) {
	for _, g := range []gauge{memory, descriptors, storeFiles, threads, children, goroutines} {
		if _, measured := samples[0][g]; !measured {
			continue
		}
		tr := trend{gauge: g}
		for q := range tr.quarters {
			var values []int
			for _, s := range samples[q*len(samples)/4 : (q+1)*len(samples)/4] {
				values = append(values, s[g])
			}
			slices.Sort(values)
			tr.quarters[q] = values[len(values)/2]
		}
		all = append(all, tr)
	}
	return all
}

// grew leaves out the first quarter, in which the process warms up.
func (tr trend) grew() bool { return tr.quarters[3] > tr.quarters[1]+tr.slack }

func (tr trend) String() string { return fmt.Sprint(tr.name, " by quarter ", tr.quarters) }

func TestALeakOfOneDescriptorARoundIsGrowth(t *testing.T) {
	var samples []sample
	for range minRounds {
		f, err := os.Open(os.DevNull)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = f.Close() })
		samples = append(samples, measure(t, os.Getpid()))
	}
	for _, tr := range trends(samples) {
		if tr.grew() != (tr.gauge == descriptors) {
			t.Errorf("%s: grew is %v", tr, tr.grew())
		}
	}
}
