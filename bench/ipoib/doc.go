// Ipoib runs iperf3 between two network namespaces, by turns over a plain veth, and over darter ipoib with and without
// batching and coalescing. It needs iperf3, ip and user namespaces. From the root of the repository:
//
//	go run -C bench ./ipoib
package main
