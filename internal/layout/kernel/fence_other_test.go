//go:build !linux

package kernel

import "testing"

func fenced(_ *testing.T, size int) []byte { return make([]byte, size) }
