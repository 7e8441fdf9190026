//go:build !purego

#include "textflag.h"

// func hasVPCLMULQDQ() bool
TEXT ·hasVPCLMULQDQ(SB), NOSPLIT, $0-1
	MOVL  $7, AX
	XORL  CX, CX
	CPUID
	BTL   $10, CX
	SETCS ret+0(FP)
	RET

// FOLD moves sum forward by the distance of the factors, and adds next.
#define FOLD(factors, next, sum, scratch) \
	VPCLMULQDQ $0x00, factors, sum, scratch \
	VPCLMULQDQ $0x11, factors, sum, sum     \
	VPXOR      next, scratch, scratch       \
	VPXOR      scratch, sum, sum

// func fold(r uint32, b []byte, by *foldFactors) (low, high uint64)
TEXT ·fold(SB), NOSPLIT, $0-56
	MOVL           r+0(FP), AX
	MOVQ           b_base+8(FP), SI
	MOVQ           b_len+16(FP), CX
	MOVQ           by+32(FP), DX
	VMOVD          AX, X0
	VPXOR          (SI), Y0, Y0
	VMOVDQU        32(SI), Y1
	VMOVDQU        64(SI), Y2
	VMOVDQU        96(SI), Y3
	VBROADCASTI128 (DX), Y4
next:
	SUBQ $128, CX
	JLE  done
	ADDQ $128, SI
	FOLD(Y4, (SI), Y0, Y5)
	FOLD(Y4, 32(SI), Y1, Y5)
	FOLD(Y4, 64(SI), Y2, Y5)
	FOLD(Y4, 96(SI), Y3, Y5)
	JMP  next
done:
	VBROADCASTI128 16(DX), Y4
	FOLD(Y4, Y1, Y0, Y5)
	FOLD(Y4, Y2, Y0, Y5)
	FOLD(Y4, Y3, Y0, Y5)
	VEXTRACTI128   $1, Y0, X1
	FOLD(32(DX), X1, X0, X5)
	VMOVQ          X0, low+40(FP)
	VPEXTRQ        $1, X0, high+48(FP)
	VZEROUPPER
	RET
