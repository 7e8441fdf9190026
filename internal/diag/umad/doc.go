// Package umad sends and receives InfiniBand's management datagrams through libibumad, which it loads at
// run time, without cgo.
//
// The library has global state and no locks, so the package isn't safe for concurrent use.
package umad

// A LocalPort is an InfiniBand port of this host whose link is up. It is a plain value.
type LocalPort struct {
	Adapter string
	Number  int
	GUID    uint64
}
