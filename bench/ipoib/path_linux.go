package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"time"

	"github.com/darter-rdma/darter/internal/rig/netlab"
	"github.com/darter-rdma/darter/internal/sys"
)

// A path is what joins the two hosts: a transport, a veth of some MTU, or the one over the other.
type path struct {
	transport string
	vethMTU   int
}

func (p path) String() string {
	switch {
	case p.transport == "":
		return "A plain veth"
	case p.vethMTU == 0:
		return "`" + p.transport + "`"
	}
	return fmt.Sprintf("`%s`, on a veth of MTU %d", p.transport, p.vethMTU)
}

type sample struct {
	gigabits float64 // a second
	cost     float64 // seconds of CPU for a gigabyte, in all the programs
}

// measure takes a sample between new hosts.
func (p path) measure(ctx context.Context, o *options, batching bool) (_ sample, err error) {
	ctx, cancel := context.WithTimeout(ctx, time.Duration(o.seconds)*time.Second+time.Minute)
	defer cancel()
	var hosts [2]*netlab.Host
	for i := range hosts {
		if hosts[i], err = netlab.NewHost(); err != nil {
			return sample{}, err
		}
		defer hosts[i].Close()
	}
	if err := p.lay(ctx, hosts); err != nil {
		return sample{}, err
	}
	server := "10.1.0.2"
	var interfaces []*exec.Cmd
	for i := 0; p.transport != "" && i < len(hosts); i++ {
		cmd, err := p.start(ctx, o, hosts, i, batching)
		if err != nil {
			return sample{}, err
		}
		server, interfaces = "10.7.0.2", append(interfaces, cmd)
	}
	flags := []string{fmt.Sprint("--time=", o.seconds), fmt.Sprint("--parallel=", o.streams)}
	if o.congestion != "" {
		flags = append(flags, "--congestion="+o.congestion)
	}
	t, err := hosts[0].Iperf(ctx, hosts[1], server, flags...)
	for _, cmd := range interfaces {
		err = errors.Join(err, cmd.Process.Signal(os.Interrupt), cmd.Wait())
		t.CPU += netlab.CPU(cmd)
	}
	return sample{t.Bytes * 8 / t.Seconds / 1e9, t.CPU.Seconds() / (t.Bytes / 1e9)}, err
}

func (p path) lay(ctx context.Context, hosts [2]*netlab.Host) error {
	if p.vethMTU == 0 {
		return nil
	}
	err := hosts[0].Cable(ctx, "eth0", hosts[1], p.vethMTU)
	for i := 0; err == nil && i < len(hosts); i++ {
		_, err = hosts[i].IP(fmt.Sprintf("address add 10.1.0.%d/24 dev eth0", i+1))
	}
	return err
}

// start makes the interface of host i. The hosts' workers get different cores, as far as there are any.
func (p path) start(ctx context.Context, o *options, hosts [2]*netlab.Host, i int, batching bool) (*exec.Cmd, error) {
	cores, err := sys.AllowedCores()
	if err != nil {
		return nil, err
	}
	cmd := exec.CommandContext(ctx, o.program, "ipoib", "--transport", p.transport, "--name", "ib0",
		fmt.Sprintf("--addr=10.7.0.%d/24", i+1), fmt.Sprint("--batching=", batching))
	for queue := range o.queues {
		cmd.Args = append(cmd.Args, fmt.Sprint("--cpus=", cores[(i*o.queues+queue)%len(cores)]))
	}
	fabric := hosts[i]
	if p.transport == "shm" {
		fabric, cmd.Args = hosts[0], append(cmd.Args, "--netns", hosts[i].Path())
	}
	_, _, err = fabric.Serve(cmd, "is up")
	return cmd, err
}
