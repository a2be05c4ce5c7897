package sandbox

import (
	"errors"
	"fmt"
	"runtime"
	"strconv"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/lidgate/lidgate/internal/action"
)

// quota enforces an action.Quota, but for TempSpace, which is the size of the root's tmpfs.
type quota struct {
	action.Quota
	cgroups cgroups
	// memory and usage are the cgroups that count kills for want of memory, and CPU time.
	memory, usage *cgroup
	// byRlimit and cores stand in where no cgroup is delegated.
	byRlimit bool
	cores    *unix.CPUSet
}

func newQuota(bounds action.Quota, k kernel) (*quota, error) {
	q := &quota{Quota: bounds, cgroups: cgroups{enabled: k.cgroups}}
	for _, bound := range []struct {
		name    string
		amount  float64
		enforce func() error
	}{
		{"processes", float64(q.Processes), q.boundProcesses},
		{"memory", float64(q.Memory), q.boundMemory},
		{"cpu", q.CPU, q.boundCPU},
		{"cpu_time", float64(q.CPUTime), q.countCPUTime},
	} {
		if bound.amount == 0 {
			continue
		}
		if err := bound.enforce(); err != nil {
			return nil, errors.Join(fmt.Errorf("cannot enforce the %s limit: %w\n\thint: %s", bound.name, err, cgroupFix), q.release())
		}
	}
	return q, nil
}

const cgroupFix = "start lidgate in a delegated cgroup, as with `systemd-run --user --scope -p Delegate=yes lidgate run …`, or remove the limit"

func (q *quota) boundProcesses() error {
	group, err := q.cgroups.with("pids")
	if err == nil {
		return group.set("pids.max", strconv.FormatInt(q.Processes, 10))
	}
	// The kernel counts this limit in each user namespace apart, but exempts root.
	if q.byRlimit = !hostRoot(); q.byRlimit {
		return nil
	}
	return err
}

// boundMemory has no stand-in: RLIMIT_AS holds for each process alone, and breaks Go, Java and Node.
func (q *quota) boundMemory() (err error) {
	if q.memory, err = q.cgroups.with("memory"); err != nil {
		return err
	}
	bytes := strconv.FormatInt(q.Memory, 10)
	limit, swap, swapLimit := "memory.max", "memory.swap.max", "0"
	if q.memory.legacy {
		limit, swap, swapLimit = "memory.limit_in_bytes", "memory.memsw.limit_in_bytes", bytes
	}
	if err := q.memory.set(limit, bytes); err != nil {
		return err
	}
	var machine unix.Sysinfo_t
	if err := q.memory.set(swap, swapLimit); err != nil && (unix.Sysinfo(&machine) != nil || machine.Totalswap > 0) {
		return fmt.Errorf("swap is not accounted: %w", err)
	}
	return nil
}

func (q *quota) boundCPU() error {
	const period = 100_000 // microseconds
	group, err := q.cgroups.with("cpu")
	if err != nil {
		return q.pin(err)
	}
	share := strconv.Itoa(max(int(q.CPU*period), 1000))
	if group.legacy {
		return errors.Join(group.set("cpu.cfs_period_us", strconv.Itoa(period)), group.set("cpu.cfs_quota_us", share))
	}
	return group.set("cpu.max", share+" "+strconv.Itoa(period))
}

// pin keeps the sandbox to as many whole cores as the quota holds.
func (q *quota) pin(whyNoCgroup error) error {
	var allowed unix.CPUSet
	if q.CPU < 1 {
		return fmt.Errorf("part of a core takes a cgroup: %w", whyNoCgroup)
	}
	if err := unix.SchedGetaffinity(0, &allowed); err != nil {
		return err
	}
	// Starting from a different core each time spreads sandboxes over the machine.
	var usable []int
	for core := 0; len(usable) < allowed.Count(); core++ {
		if allowed.IsSet(core) {
			usable = append(usable, core)
		}
	}
	q.cores = new(unix.CPUSet)
	for i := range min(int(q.CPU), len(usable)) {
		q.cores.Set(usable[(unix.Getpid()+i)%len(usable)])
	}
	return nil
}

// countCPUTime has no stand-in: without a cgroup, the time of a child that nobody waits for is lost.
func (q *quota) countCPUTime() (err error) {
	if q.usage, err = q.cgroups.with(anyController); err != nil {
		q.usage, err = q.cgroups.with("cpuacct")
	}
	return err
}

// join appends the calls by which the command takes on the quota.
func (q *quota) join(b *batch) {
	b.doing("apply the limits", "")
	for _, group := range q.cgroups.made {
		b.add(unix.SYS_WRITE, group.members, "0", 1)
	}
	if q.byRlimit {
		limit := uint64(q.Processes) + 1 // init counts too
		var outside unix.Rlimit
		if unix.Getrlimit(unix.RLIMIT_NPROC, &outside) == nil {
			limit = min(limit, outside.Cur)
		}
		b.add(unix.SYS_PRLIMIT64, 0, unix.RLIMIT_NPROC, &unix.Rlimit{Cur: limit, Max: limit}, 0)
	}
	if q.cores != nil {
		b.add(unix.SYS_SCHED_SETAFFINITY, 0, 8*len(q.cores), q.cores)
	}
}

func (q *quota) startClock(p *initProcess) error {
	if q.Duration <= 0 {
		return nil
	}
	return unix.TimerfdSettime(int(p.state.polls[pollDeadline].Fd), 0, &unix.ItimerSpec{Value: unix.NsecToTimespec(int64(q.Duration))}, nil)
}

// watch kills the sandbox when its CPU time is spent. What it returns stops it, and names the bound that was met.
func (q *quota) watch(s *Sandbox) func() string {
	stop, spent := make(chan struct{}), make(chan bool, 1)
	if q.usage == nil {
		spent <- false
	} else {
		go func() { spent <- q.awaitCPUTime(s, stop) }()
	}
	return func() string {
		close(stop)
		switch {
		case <-spent:
			return "cpu_time"
		case atomic.LoadUint32(&s.init.state.overdue) != 0:
			return "duration"
		case q.memory != nil && q.memory.memoryKills() > 0:
			return "memory"
		}
		return ""
	}
}

func (q *quota) awaitCPUTime(s *Sandbox, stop <-chan struct{}) bool {
	for {
		used, err := q.usage.cpuTime()
		if err != nil {
			s.abort(fmt.Errorf("cannot read the CPU time used: %w", err))
			return false
		}
		if used >= q.CPUTime {
			s.Kill()
			return true
		}
		select {
		case <-stop:
			return false
		case <-time.After(max((q.CPUTime-used)/time.Duration(runtime.NumCPU()), 10*time.Millisecond)):
		}
	}
}

func (q *quota) release() error {
	if q == nil {
		return nil
	}
	return q.cgroups.remove()
}
