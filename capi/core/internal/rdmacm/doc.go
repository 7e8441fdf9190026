// Package rdmacm converts the calls of librdmacm for package cmid. It is empty without cgo.
package rdmacm
