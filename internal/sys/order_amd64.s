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

// func streamLines(dst, src []byte)
TEXT ·streamLines(SB), NOSPLIT, $0-48
	MOVQ dst_base+0(FP), DI
	MOVQ src_base+24(FP), SI
	MOVQ src_len+32(FP), CX
next:
	SUBQ   $64, CX
	JLT    done
	MOVOU  (SI), X0
	MOVOU  16(SI), X1
	MOVOU  32(SI), X2
	MOVOU  48(SI), X3
	MOVNTO X0, (DI)
	MOVNTO X1, 16(DI)
	MOVNTO X2, 32(DI)
	MOVNTO X3, 48(DI)
	ADDQ   $64, SI
	ADDQ   $64, DI
	JMP    next
done:
	SFENCE // these stores alone aren't kept in order
	RET

// func Ticks() int64
TEXT ·Ticks(SB), NOSPLIT, $0-8
	RDTSC
	SHLQ $32, DX
	ORQ  DX, AX
	MOVQ AX, ret+0(FP)
	RET
