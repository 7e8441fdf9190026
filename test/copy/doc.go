// Package copy tests darter send and darter recv between two network namespaces, also
// over RoCE on a cable that loses packets. It has no code of its own.
//
// The tests need user namespaces and the commands ip and nsenter. They skip without
// them, or fail if the environment has CI=true. The large file has 64 MiB, unless a
// flag says otherwise; this one takes 10 GiB in the temporary folder:
//
//	go test ./test/copy -run TestTreeAndLargeFile -large-mib 5120
package copy
