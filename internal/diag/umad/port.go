//go:build linux && (amd64 || arm64) && !noibverbs

package umad

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"syscall"
	"time"

	"github.com/darter-rdma/darter/internal/wire/mad"
)

const (
	maxAdapters   = 256 // virtual functions count
	maxPorts      = 10  // of one adapter, with its port 0: the library's limit
	maxHeaderSize = 64

	generalQP   = 1
	generalQKey = 0x80010000
)

var errNoModule = fmt.Errorf("%w: the kernel offers no management datagrams; run modprobe ib_umad as root", errors.ErrUnsupported)

func (n *name) String() string {
	text, _, _ := bytes.Cut(n[:], []byte{0})
	return string(text)
}

// LocalPorts lists the ports that can be opened. If the library is missing, its error wraps errors.ErrUnsupported.
func LocalPorts() ([]LocalPort, error) {
	if err := load(); err != nil {
		return nil, err
	}
	var ports []LocalPort
	adapters := make([]name, maxAdapters)
	for i := range lib.adapterNames(&adapters[0], maxAdapters) {
		adapter := &adapters[i]
		for number := range lib.portGUIDs(adapter, &new([maxPorts]uint64)[0], maxPorts) {
			var record portRecord
			if number == 0 || lib.getPort(adapter, number, &record) < 0 { // to the library, port 0 means any
				continue
			}
			lib.releasePort(&record)
			if record.network.String() != "Ethernet" && record.state >= uint32(mad.Init) {
				ports = append(ports, LocalPort{adapter.String(), int(number), binary.BigEndian.Uint64(record.guid[:])})
			}
		}
	}
	return ports, nil
}

// A buffer has the library's header, and then a datagram.
type buffer [maxHeaderSize + mad.Size]byte

// A Port is an open [LocalPort].
type Port struct {
	fd                    int32
	directed, performance int32 // the agent of each class
	buffer                *buffer
	datagram              *[mad.Size]byte // within buffer
}

// Open opens a port that LocalPorts has listed. The caller must close it.
func Open(local LocalPort) (*Port, error) {
	fd := lib.openPort(local.Adapter, int32(local.Number))
	switch errno := syscall.Errno(-fd); {
	case fd >= 0:
	case errno == syscall.EOPNOTSUPP:
		return nil, errNoModule
	case errno == syscall.EIO: // the library's word for any failure to open the device
		return nil, fmt.Errorf("%w: /dev/infiniband/umad* can't be opened; run as root, and in a container mount /dev/infiniband", fs.ErrPermission)
	case errno == syscall.EINVAL:
		return nil, fmt.Errorf("%w: the port has no device for management datagrams", errors.ErrUnsupported)
	default:
		return nil, fmt.Errorf("umad_open_port: %w", errno)
	}
	p := &Port{
		fd: fd, buffer: new(buffer),
		directed:    lib.register(fd, int32(mad.DirectedRoute), mad.Version, 0, nil),
		performance: lib.register(fd, int32(mad.Performance), mad.Version, 0, nil),
	}
	headerSize := lib.headerSize() // it changes when the first port is opened
	if p.directed < 0 || p.performance < 0 || headerSize > maxHeaderSize {
		return nil, errors.Join(fmt.Errorf("%w: the port may not manage its subnet, as a virtual function may not; "+
			"use a physical one", errors.ErrUnsupported), p.Close())
	}
	p.datagram = (*[mad.Size]byte)(p.buffer[headerSize:])
	return p, nil
}

// Send sends a request. Its response is expected for as long as the timeout, which must be a millisecond or more.
func (p *Port) Send(lid uint16, request *mad.Datagram, timeout time.Duration) error {
	clear(p.buffer[:])
	request.Put(p.datagram)
	agent := p.directed
	if request.Class == mad.DirectedRoute {
		lib.setAddress(p.buffer, int32(lid), 0, 0, 0)
	} else {
		agent = p.performance
		lib.setAddress(p.buffer, int32(lid), generalQP, 0, generalQKey)
	}
	return check("umad_send", lib.send(p.fd, agent, p.buffer, mad.Size, int32(timeout.Milliseconds()), 0))
}

// Receive returns the next response, or the header of a request that was lost. Either is valid until the
// next call on the port. If nothing comes in time, it fails with os.ErrDeadlineExceeded.
func (p *Port) Receive(wait time.Duration) (datagram *[mad.Size]byte, lost bool, _ error) {
	clear(p.buffer[:])
	length := int32(mad.Size)
	result := lib.receive(p.fd, p.buffer, &length, int32(max(wait.Milliseconds(), 1)))
	switch syscall.Errno(-result) {
	case syscall.ETIMEDOUT, syscall.EAGAIN, syscall.EIO: // EIO is also its word for a signal, and Go sends itself many
		return nil, false, os.ErrDeadlineExceeded
	}
	return p.datagram, lib.status(p.buffer) != 0, check("umad_recv", result)
}

// Close closes the port.
func (p *Port) Close() error { return check("umad_close_port", lib.closePort(p.fd)) }

func check(function string, result int32) error {
	if result < 0 {
		return fmt.Errorf("%s: %w", function, syscall.Errno(-result))
	}
	return nil
}
