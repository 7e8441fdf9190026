package main

import (
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/darter-rdma/darter/internal/app/filecopy"
)

func newSendCommand() *cobra.Command {
	var flags copyFlags
	var skipSpecial bool
	cmd := &cobra.Command{
		Use:   "send PATH... HOST:PORT",
		Short: "Copy files and folders to darter recv",
		Long: `Copy files and folders to the darter recv at HOST:PORT. Each PATH arrives under its
last name, with its permissions and modification times. The command succeeds only
once the receiver has checked everything and put it on disk.

A symbolic link is followed if it is a PATH. Otherwise it is copied as a link, if it
is relative, has any ".." at its start, and stays within the receiver's folder. Any
other link, a device, a pipe or a socket stops the command before it connects,
unless it has --skip-special. Nothing is encrypted.`,
		Example: `  darter send results.bin photos 127.0.0.1:7471
  darter send --secret-file darter.secret checkpoints server:7471`,
		Args: pathsAndAddress,
		RunE: func(cmd *cobra.Command, args []string) error {
			return send(cmd, &flags, skipSpecial, args[:len(args)-1], args[len(args)-1])
		},
	}
	cmd.Flags().BoolVar(&skipSpecial, "skip-special", false, "leave out, and list, what can't be sent")
	flags.define(cmd)
	return cmd
}

func pathsAndAddress(_ *cobra.Command, args []string) error {
	if len(args) < 2 {
		return errors.New("send takes what to send and then where to, as in darter send notes.txt 127.0.0.1:7471")
	}
	if last := args[len(args)-1]; !isAddress(last) {
		return fmt.Errorf("the last argument is the receiver's host:port, such as 127.0.0.1:7471, not %q", last)
	}
	return nil
}

func send(cmd *cobra.Command, flags *copyFlags, skipSpecial bool, paths []string, address string) error {
	node, err := flags.open(address)
	if err != nil {
		return err
	}
	defer func() { _ = node.Close() }() // the outcome is settled

	var skip func(error)
	var skipped int
	if skipSpecial {
		skip = func(reason error) {
			skipped++
			fmt.Fprintf(cmd.ErrOrStderr(), "skipped: %s\n", oneLine(reason.Error()))
		}
	}
	source, err := filecopy.Scan(cmd.Context(), paths, skip)
	if errors.Is(err, filecopy.ErrSpecial) {
		err = fmt.Errorf("%w; add --skip-special to leave out the likes of it", err)
	}
	if err != nil {
		return failed(err)
	}

	bar := newCopyBar(os.Stderr)
	result, err := filecopy.Send(cmd.Context(), node.Node, address, source, bar.show)
	if bar.hide(); err != nil {
		return failed(err)
	}
	return failed(flags.report(cmd, node, "sent", "to", result, skipped))
}
