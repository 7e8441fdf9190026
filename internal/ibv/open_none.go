//go:build !linux || !(amd64 || arm64) || noibverbs

package ibv

import "errors"

func open(string) (func(string) function, error) {
	return nil, errors.New("this program can't load libibverbs; build it for Linux on amd64 or arm64, without the tag noibverbs")
}

func (*frame) call() { panic("ibv: a call without a library") }
