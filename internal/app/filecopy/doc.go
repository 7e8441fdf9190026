// Package filecopy is the work of darter send and darter recv: it copies files and
// folders to a peer, which names each file only once it is whole, checked and synced.
//
// # The wire
//
// Two tags are in use. Control messages (control.go) are small and stand alone. Data
// messages are the pieces of one stream of bytes, cut wherever a buffer is full, so
// that small files share a message. The stream holds the manifest (manifest.go) and
// then each file's content, in the manifest's order. A checksum follows each.
//
//	sender                     receiver
//	hello            ->
//	                 <-        ok: the version is known
//	manifest         ->
//	                 <-        ok: nothing is in the way
//	contents         ->
//	                 <-        ok: everything is on disk
//
// Either end may send a failure at any moment, which ends the transfer.
package filecopy
