// Package interop tests Darter against software that others wrote: tshark reads
// its iWARP frames, and Debian's rping talks to it through the Linux kernel's siw.
//
//	go test -tags interop ./test/interop
//
// A test that lacks a tool skips and names it, or fails if CI=true. siw runs in
// QEMU, on a private network that the script rdma-guest makes; its first boot
// downloads a kernel and compiles the driver.
package interop
