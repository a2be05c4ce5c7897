#include "textflag.h"

// func rawClone(flags, stack, arg, pidfd uintptr) (result int)
TEXT ·rawClone(SB),NOSPLIT|NOFRAME,$0-40
	MOVQ	flags+0(FP), DI
	MOVQ	stack+8(FP), SI
	MOVQ	arg+16(FP), R12
	MOVQ	pidfd+24(FP), DX
	XORQ	R10, R10
	XORQ	R8, R8
	MOVQ	$56, AX // clone
	SYSCALL
	TESTQ	AX, AX
	JZ	child
	MOVQ	AX, result+32(FP)
	RET
child:
	MOVQ	R12, 0(SI) // the new stack's top holds taskMain's argument
	MOVQ	$·taskMain(SB), AX
	CALL	AX
	INT	$3
