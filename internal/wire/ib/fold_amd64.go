//go:build !purego

package ib

import "golang.org/x/sys/cpu"

// canFold is set where the processor multiplies 256 bits without carries, but hash/crc32 only 128:
// its wider code needs AVX-512.
var canFold = cpu.X86.HasAVX2 && !cpu.X86.HasAVX512VPCLMULQDQ && hasVPCLMULQDQ()

func hasVPCLMULQDQ() bool

// fold returns 16 bytes whose remainder is r continued over b, which is one or more times foldSize.
//
//go:noescape
func fold(r uint32, b []byte, by *foldFactors) (low, high uint64)
