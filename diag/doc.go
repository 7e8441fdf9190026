// Package diag says what is wrong with a host, an InfiniBand fabric or a whole cluster, where, and what to do.
// See docs/diagnostics.md.
//
// [Inspect] describes this host, [Discover] walks its InfiniBand subnets, and a [Cluster] asks the agents of
// many hosts. [Check] finds the faults in what they return, and [Compare] what has changed.
//
// Its results are plain data, which belong to the caller and have a versioned JSON form. Their strings
// come from devices and agents, and must be escaped for wherever they are shown.
package diag

// SchemaVersion is the version of the JSON forms. It stays the same when they gain fields.
const SchemaVersion = 1
