//go:build !amd64 || race || purego

package kernel

import "unsafe"

const best = portable

func copyVectors(_, _ unsafe.Pointer, _ *Strip) bool { return false }
