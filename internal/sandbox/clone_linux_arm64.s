#include "textflag.h"

// func rawClone(flags, stack, arg, pidfd uintptr) (result int)
TEXT ·rawClone(SB),NOSPLIT|NOFRAME,$0-40
	MOVD	flags+0(FP), R0
	MOVD	stack+8(FP), R1
	MOVD	arg+16(FP), R10
	MOVD	pidfd+24(FP), R2
	MOVD	$0, R3
	MOVD	$0, R4
	MOVD	$220, R8 // clone
	SVC
	CBZ	R0, child
	MOVD	R0, result+32(FP)
	RET
child:
	MOVD	R10, 8(R1) // the new stack's top holds taskMain's argument
	MOVD	$·taskMain(SB), R0
	BL	(R0)
	UNDEF
