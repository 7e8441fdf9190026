// Package interop tests Darter against software that others wrote: tshark reads its
// iWARP frames and RoCE packets, and rdma-core's tools talk to it through the Linux
// kernel's siw and rxe. On those two, the provider ibverbs runs through the system's libraries.
// Debian's programs on DAT, libibverbs and librdmacm, and Open MPI, run under darter run.
//
//	go test -tags interop -timeout 30m ./test/interop
//
// A test that lacks a tool skips and names it, or fails if CI=true. The kernel runs in
// QEMU, on a private network that the script rdma-guest makes; its first boot downloads
// it and compiles siw. Darter's software transports run there without privilege.
package interop
