// Package tun makes a network interface whose packets this process reads and writes, on several queues, and follows
// the addresses and routes that it is given. Only Linux has one.
package tun
