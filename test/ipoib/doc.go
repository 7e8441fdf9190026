// Package ipoib tests darter ipoib between network namespaces. It has no code of its own.
//
// The tests need user namespaces, /dev/net/tun, and the commands ip, ping and iperf3. They skip without them, or fail
// if the environment has CI=true.
package ipoib
