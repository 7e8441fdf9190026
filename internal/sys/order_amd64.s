//go:build !race && !purego

#include "textflag.h"

// func Pause()
TEXT ·Pause(SB), NOSPLIT, $0-0
	PAUSE
	RET

// func Prefetch(line *byte, count int)
TEXT ·Prefetch(SB), NOSPLIT, $0-16
	MOVQ line+0(FP), AX
	MOVQ count+8(FP), CX
next:
	DECQ CX
	JLT  done
	PREFETCHT0 (AX)
	ADDQ $64, AX
	JMP  next
done:
	RET

// func PrefetchToWrite(line *byte, count int)
TEXT ·PrefetchToWrite(SB), NOSPLIT, $0-16
	MOVQ line+0(FP), AX
	MOVQ count+8(FP), CX
next:
	DECQ CX
	JLT  done
	BYTE $0x0f; BYTE $0x0d; BYTE $0x08 // PREFETCHW (AX), which the assembler lacks
	ADDQ $64, AX
	JMP  next
done:
	RET

// func Ticks() int64
TEXT ·Ticks(SB), NOSPLIT, $0-8
	RDTSC
	SHLQ $32, DX
	ORQ  DX, AX
	MOVQ AX, ret+0(FP)
	RET
