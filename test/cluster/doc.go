// Package cluster tests the commands darter agent, fabric check and fabric probe: on loopback, with
// real agents in network namespaces, and with a thousand simulated ones.
package cluster
