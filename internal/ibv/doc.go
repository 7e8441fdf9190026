// Package ibv calls libibverbs and librdmacm, which it loads at run time, without cgo.
//
// It adds no policy: a method does what the C function that it names does, and fails with that
// function's [syscall.Errno]. [Load] must have succeeded before any other call. Objects belong to the
// C libraries, and are as safe for concurrent use as they are there: in every call but the one that
// destroys them. Attributes are plain values.
//
// A struct that mirrors one of C says so in its comment, and tags each field with the member's name. A
// constant is followed by its C name. From these a test checks every size, offset and value against
// the installed headers. The mirror of a struct that only C allocates may end early.
package ibv
