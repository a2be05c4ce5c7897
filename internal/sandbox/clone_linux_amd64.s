#include "textflag.h"

// func rawClone(flags, stack, entry, arg, pidfd uintptr) (result int)
TEXT ·rawClone(SB),NOSPLIT|NOFRAME,$0-48
	MOVQ	flags+0(FP), DI
	MOVQ	stack+8(FP), SI
	MOVQ	entry+16(FP), R13
	MOVQ	arg+24(FP), R12
	MOVQ	pidfd+32(FP), DX
	XORQ	R10, R10
	XORQ	R8, R8
	MOVQ	$56, AX // clone
	SYSCALL
	TESTQ	AX, AX
	JZ	child
	MOVQ	AX, result+40(FP)
	RET
child:
	MOVQ	R12, AX
	XORPS	X15, X15
	CALL	R13
	INT	$3
