//go:build !linux

package main

import "errors"

var errNotLinux = errors.New("the comparison needs Linux")

func firstTwoCores() (cores, error) { return cores{}, errNotLinux }

func onCore(_ int, work func()) error {
	work()
	return errNotLinux
}
