//go:build !race && !purego

#include "go_asm.h"
#include "textflag.h"

// LOAD keeps the tracks at AX and BX in registers, but for their steps.
#define LOAD \
	MOVQ track_base(AX), R8    \
	ADDQ track_at(AX), R8      \
	MOVQ track_list(AX), R9    \
	MOVQ track_stride(AX), R10 \
	MOVQ track_base(BX), R11   \
	ADDQ track_at(BX), R11     \
	MOVQ track_list(BX), R12   \
	MOVQ track_stride(BX), R13

// NEXT points DI and SI at the next block.
#define NEXT \
	MOVQ (R9), DI            \
	MOVQ (R12), SI           \
	ADDQ R8, DI              \
	ADDQ R11, SI             \
	ADDQ R10, R8             \
	ADDQ R13, R11            \
	ADDQ track_step(AX), R9  \
	ADDQ track_step(BX), R12

// BLOCKS copies CX blocks of DX bytes with vectors of WIDTH bytes. The last vector of a block ends
// with the block, and may overlap the one before it.
#define BLOCKS(MOVE, V, WIDTH) \
	LOAD                 \
	SUBQ $WIDTH, DX      \
	JNE  several         \
	PCALIGN $64          \
one:                     \
	NEXT                 \
	MOVE (SI), V         \
	MOVE V, (DI)         \
	DECQ CX              \
	JNE  one             \
	VZEROUPPER           \
	RET                  \
	PCALIGN $64          \
several:                 \
	NEXT                 \
	XORL R14, R14        \
vector:                  \
	MOVE (SI)(R14*1), V  \
	MOVE V, (DI)(R14*1)  \
	ADDQ $WIDTH, R14     \
	CMPQ R14, DX         \
	JLT  vector          \
	MOVE (SI)(DX*1), V   \
	MOVE V, (DI)(DX*1)   \
	DECQ CX              \
	JNE  several         \
	VZEROUPPER           \
	RET

// func blocks256(dst, src *track, block, count int)
TEXT ·blocks256(SB), NOSPLIT, $0-32
	MOVQ dst+0(FP), AX
	MOVQ src+8(FP), BX
	MOVQ block+16(FP), DX
	MOVQ count+24(FP), CX
	BLOCKS(VMOVDQU, Y0, 32)

// func blocks512(dst, src *track, block, count int)
TEXT ·blocks512(SB), NOSPLIT, $0-32
	MOVQ dst+0(FP), AX
	MOVQ src+8(FP), BX
	MOVQ block+16(FP), DX
	MOVQ count+24(FP), CX
	BLOCKS(VMOVDQU64, Z0, 64)

// func shuffle512(dst, src unsafe.Pointer, h *shuffle, count int)
TEXT ·shuffle512(SB), NOSPLIT, $0-32
	MOVQ      dst+0(FP), DI
	MOVQ      src+8(FP), SI
	MOVQ      h+16(FP), AX
	MOVQ      count+24(FP), CX
	VMOVDQU64 shuffle_order(AX), Z1
	KMOVQ     shuffle_dstMask(AX), K1
	KMOVQ     shuffle_srcMask(AX), K2
	MOVQ      shuffle_dstStep(AX), R8
	MOVQ      shuffle_srcStep(AX), R9
	PCALIGN   $64
next:
	VMOVDQU8.Z (SI), K2, Z0
	VPERMB     Z0, Z1, Z0
	VMOVDQU8   Z0, K1, (DI)
	ADDQ       R8, DI
	ADDQ       R9, SI
	DECQ       CX
	JNE        next
	VZEROUPPER
	RET
