// Package nd is version 2 of NetworkDirect, in terms of verbs. Its types and methods mirror the interfaces, and return
// their statuses. It uses nothing of Windows, so its tests run anywhere.
//
// Every object is safe for concurrent use until its Release, which must be its last call. Objects can be released in any
// order: what verbs needs for longer stays open until its last user has gone.
//
// Locks are taken in this order: an adapter's, a queue's, and whatever a [Call] takes.
package nd
