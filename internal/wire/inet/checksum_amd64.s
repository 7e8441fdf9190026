//go:build !purego

#include "textflag.h"

// func sumLanes(blocks []byte) (lanes, highs uint32)
TEXT ·sumLanes(SB), NOSPLIT, $0-32
	MOVQ  blocks_base+0(FP), SI
	MOVQ  blocks_len+8(FP), CX
	VPXOR Y0, Y0, Y0
	VPXOR Y1, Y1, Y1
	VPXOR Y2, Y2, Y2
	VPXOR Y3, Y3, Y3

block:
	VMOVDQU (SI), Y4
	VMOVDQU 32(SI), Y5
	VPADDD  Y4, Y0, Y0
	VPADDD  Y5, Y1, Y1
	VPSRLD  $16, Y4, Y4
	VPSRLD  $16, Y5, Y5
	VPADDD  Y4, Y2, Y2
	VPADDD  Y5, Y3, Y3
	ADDQ    $64, SI
	SUBQ    $64, CX
	JNZ     block

	VPADDD       Y1, Y0, Y0
	VPADDD       Y3, Y2, Y2
	VPHADDD      Y2, Y0, Y0
	VEXTRACTI128 $1, Y0, X1
	VPADDD       X1, X0, X0
	VPHADDD      X0, X0, X0
	VMOVD        X0, AX
	VPEXTRD      $1, X0, BX
	MOVL         AX, lanes+24(FP)
	MOVL         BX, highs+28(FP)
	VZEROUPPER
	RET
