package sandbox

import (
	"maps"
	"slices"

	"golang.org/x/sys/unix"
)

// argTest holds when the low 32 bits of an argument, masked, equal value; or, if negated, when they do not.
type argTest struct {
	index       int
	mask, value uint32
	negated     bool
}

func argMasked(index int, mask, value uint32) argTest { return argTest{index, mask, value, false} }
func argIs(index int, value uint32) argTest           { return argTest{index, ^uint32(0), value, false} }
func argIsNot(index int, value uint32) argTest        { return argTest{index, ^uint32(0), value, true} }
func argHas(index int, anyOf uint32) argTest          { return argTest{index, anyOf, 0, true} }

// Offsets in struct seccomp_data.
const (
	offsetNumber = 0
	offsetArch   = 4
	offsetArgs   = 16
)

type program = []unix.SockFilter

func load(offset int) unix.SockFilter {
	return unix.SockFilter{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: uint32(offset)}
}

func jump(test uint16, value uint32, ifTrue, ifFalse int) unix.SockFilter {
	return unix.SockFilter{Code: unix.BPF_JMP | test | unix.BPF_K, K: value, Jt: uint8(ifTrue), Jf: uint8(ifFalse)}
}

func ret(value uint32) unix.SockFilter {
	return unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K, K: value}
}

// compileFilter returns a filter that refuses by the table, and answers the rest of the caught
// calls with catch. It is a binary search because the kernel runs it once for every call number
// when it is installed, and a list would make that the slowest step of the start.
func compileFilter(table []refusal, caught []uint32, catch uint32) program {
	bodies := map[uint32]program{}
	for _, r := range table {
		code := r.compile()
		for _, nr := range r.calls {
			bodies[nr] = append(bodies[nr], code...)
		}
	}
	for _, nr := range caught {
		bodies[nr] = append(bodies[nr], ret(catch))
	}
	return append(program{
		// A foreign ABI numbers its calls differently, so nothing below would hold for it.
		load(offsetArch), jump(unix.BPF_JEQ, auditArch, 1, 0), ret(unix.SECCOMP_RET_KILL_PROCESS),
		load(offsetNumber), jump(unix.BPF_JGE, firstUnknownCall, 0, 1), ret(unix.SECCOMP_RET_ERRNO | uint32(unix.ENOSYS)),
	}, search(slices.Sorted(maps.Keys(bodies)), bodies)...)
}

// compile returns code that returns if r matches, and otherwise falls through.
func (r refusal) compile() program {
	code := program{ret(unix.SECCOMP_RET_ERRNO | uint32(r.errno))}
	for _, t := range slices.Backward(r.when) {
		test := program{load(offsetArgs + 8*t.index)}
		if t.mask != ^uint32(0) {
			test = append(test, unix.SockFilter{Code: unix.BPF_ALU | unix.BPF_AND | unix.BPF_K, K: t.mask})
		}
		if t.negated {
			test = append(test, jump(unix.BPF_JEQ, t.value, len(code), 0))
		} else {
			test = append(test, jump(unix.BPF_JEQ, t.value, 0, len(code)))
		}
		code = append(test, code...)
	}
	return code
}

// search returns code that runs the body for the call number in the accumulator.
func search(numbers []uint32, bodies map[uint32]program) program {
	const leaf = 6
	if len(numbers) > leaf {
		half := len(numbers) / 2
		low, high := search(numbers[:half], bodies), search(numbers[half:], bodies)
		over := unix.SockFilter{Code: unix.BPF_JMP | unix.BPF_JA, K: uint32(len(low))}
		return slices.Concat(program{jump(unix.BPF_JGE, numbers[half], 0, 1), over}, low, high)
	}
	var code program
	for _, nr := range numbers {
		body := bodies[nr]
		if len(body) > 1 {
			body = append(body, ret(unix.SECCOMP_RET_ALLOW))
		}
		code = append(append(code, jump(unix.BPF_JEQ, nr, 0, len(body))), body...)
	}
	return append(code, ret(unix.SECCOMP_RET_ALLOW))
}
