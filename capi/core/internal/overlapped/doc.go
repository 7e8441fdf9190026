// Package overlapped lets calls that run in Go end as Windows's overlapped I/O does: in the program's OVERLAPPED, its event,
// and the completion port of a file. Everything in it is safe for concurrent use. It is empty on other systems.
package overlapped
