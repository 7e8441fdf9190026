// Package soak runs mixed operations among eight processes on each transport, with every byte checked, while
// some are killed, frozen, restarted and partitioned. It has no code of its own. docs/testing.md has the flags.
//
// A director starts the members, makes the faults, and judges. Each pair of members has one connection, which
// they make again whenever it ends. On it run two lanes of exercises. Both ends derive an exercise and its bytes
// from one seed, so each knows what it must get.
//
// A run is a warm-up, and then rounds. A round has these parts, and each must end within a generous time:
//
//  1. Brief faults, one of each kind. A freeze or a partition of that length may cause no error.
//  2. Lasting faults, side by side, until the others have given the victims up.
//  3. After each of those, every pair proves that it works.
//  4. A quiet point, at which the members that are never killed must hold what they held after the warm-up.
//
// Every error must be of a documented kind, and on a connection that a fault has touched. A member that the
// machine starves counts as frozen, so load explains errors too; the last line of a run says how many.
package soak
