//go:build linux && !noibverbs && !purego

#include "go_asm.h"
#include "textflag.h"

GLOBL ·trampoline(SB), NOPTR|RODATA, $8
DATA ·trampoline(SB)/8, $carryOut<>(SB)

// void carryOut(frame *f), by the System V convention. The three pushes align the stack.
TEXT carryOut<>(SB), NOSPLIT|NOFRAME, $0
	PUSHQ BX
	PUSHQ R12
	PUSHQ R13
	MOVQ  DI, BX
	LEAQ  frame_errno(BX), R12
	MOVQ  frame_errnoFrom(BX), AX
	TESTQ AX, AX
	JZ    call
	CALL  AX
	MOVQ  AX, R12
	MOVL  $0, (R12)

call:
	MOVQ frame_args+0(BX), DI
	MOVQ frame_args+8(BX), SI
	MOVQ frame_args+16(BX), DX
	MOVQ frame_args+24(BX), CX
	MOVQ frame_args+32(BX), R8
	MOVQ frame_fn(BX), R10
	CALL R10
	MOVQ AX, frame_result(BX)
	MOVL (R12), AX
	MOVL AX, frame_errno(BX)
	POPQ R13
	POPQ R12
	POPQ BX
	RET
