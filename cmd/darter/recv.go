package main

import (
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/darter-rdma/darter/internal/app/filecopy"
)

const defaultPort = "7471"

type recvFlags struct {
	copyFlags
	listen, dir string
	force       bool
}

func newRecvCommand() *cobra.Command {
	var flags recvFlags
	cmd := &cobra.Command{
		Use:   "recv",
		Short: "Receive one transfer from darter send",
		Long: `Wait for one darter send, store what it sends in DIR, and exit.

A file gets its name only once it is whole, checked and on disk. Nothing is replaced
without --force, and nothing is written outside DIR.

To listen beyond loopback, give both ends the same secret. This makes one:

  ` + makeSecret,
		Example: `  darter recv --dir inbox
  darter recv --dir inbox --listen :7471 --secret-file darter.secret`,
		Args:              noArguments,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              func(cmd *cobra.Command, _ []string) error { return receive(cmd, &flags) },
	}
	set := cmd.Flags()
	set.StringVar(&flags.listen, "listen", "",
		"listen at `ADDR` (default 127.0.0.1:"+defaultPort+", or with a secret or --insecure :"+defaultPort+")")
	set.StringVar(&flags.dir, "dir", ".", "store in `DIR`, which is made if it is missing")
	set.BoolVar(&flags.force, "force", false, "replace files and links that are in the way")
	flags.define(cmd)
	flags.defineInsecure(cmd)
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("listen", cobra.NoFileCompletions))
	cobra.CheckErr(cmd.MarkFlagDirname("dir"))
	return cmd
}

func (f *recvFlags) address(cmd *cobra.Command) (string, error) {
	switch {
	case !cmd.Flags().Changed("listen") && f.mayExpose():
		return ":" + defaultPort, nil
	case !cmd.Flags().Changed("listen"):
		return "127.0.0.1:" + defaultPort, nil
	case !isAddress(f.listen):
		return "", fmt.Errorf("--listen takes a host:port, such as 127.0.0.1:7471, not %q", f.listen)
	}
	return f.permit(f.listen)
}

func receive(cmd *cobra.Command, flags *recvFlags) error {
	if flags.dir == "" {
		return errors.New("--dir takes the name of a folder")
	}
	address, err := flags.address(cmd)
	if err != nil {
		return err
	}
	node, err := flags.open(address)
	if err != nil {
		return err
	}
	defer func() { _ = node.Close() }() // the outcome is settled
	listener, err := node.Listen(address)
	if err != nil {
		return failed(err)
	}
	destination, err := filecopy.OpenDestination(flags.dir, flags.force)
	if err != nil {
		return failed(err)
	}
	defer destination.Close()

	log := cmd.ErrOrStderr()
	fmt.Fprintf(log, "listening on %v\n", listener.Addr())
	sender, err := filecopy.Accept(cmd.Context(), listener, func(reason error) {
		fmt.Fprintf(log, "dropped %s\n", oneLine(reason.Error()))
	})
	_ = listener.Close() // later senders are refused, and not kept waiting
	if err != nil {
		return failed(err)
	}

	bar := newCopyBar(os.Stderr)
	result, err := filecopy.Receive(cmd.Context(), node.Node, sender, destination, bar.show)
	if bar.hide(); err != nil {
		return failed(err)
	}
	return failed(flags.report(cmd, node, "received", "from", result, 0))
}
