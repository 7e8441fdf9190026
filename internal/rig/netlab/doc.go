// Package netlab makes network namespaces that stand for hosts, for tests and benchmarks on Linux. The process must be
// root, if only of its own user namespace.
package netlab
