//go:build cgo && linux && rdmacore

package main

import (
	_ "github.com/darter-rdma/darter/capi/core/internal/rdmacm"
	_ "github.com/darter-rdma/darter/capi/core/internal/uverbs"
)
