#include "textflag.h"

// func rawClone(flags, stack, entry, arg, pidfd uintptr) (result int)
TEXT ·rawClone(SB),NOSPLIT|NOFRAME,$0-48
	MOVD	flags+0(FP), R0
	MOVD	stack+8(FP), R1
	MOVD	entry+16(FP), R11
	MOVD	arg+24(FP), R10
	MOVD	pidfd+32(FP), R2
	MOVD	$0, R3
	MOVD	$0, R4
	MOVD	$220, R8 // clone
	SVC
	CBZ	R0, child
	MOVD	R0, result+40(FP)
	RET
child:
	MOVD	R10, R0
	BL	(R11)
	UNDEF
