package verbs

import (
	"context"
	"log/slog"
	"net"
	"net/netip"

	"github.com/darter-rdma/darter/internal/driver/hook"
	"github.com/darter-rdma/darter/internal/sys"
)

func init() {
	hook.NewDevice = newDevice
	hook.Inherit = (*MR).inherit
	hook.QPDriver = func(qp *QP) driverQP { return bareQP(qp.driver) }
	hook.CQDriver = func(cq *CQ) driverCQ { return cq.driver }
	hook.AHDriver = func(ah *AH) driverAH { return ah.driver }
	hook.DeviceDriver = func(d *Device) driverDevice { return bareDevice(d.driver) }
}

// These are the interfaces of internal/driver, which documents them. That
// package imports this one for the requests and attributes, so they are spelled
// again here. Being aliases, the two spellings are the same types.
type (
	notifier = func(EventKind, error)

	driverDevice = interface {
		Describe() (name string, _ Capabilities, _ Limits)
		Logger() *slog.Logger
		Addresses(peer netip.Addr) ([]netip.Addr, error)
		GIDs() ([]GID, error)
		Resolve(_ context.Context, address string, _ ConnOptions) (Service, error)
		NewPD() (driverPD, error)
		NewCQ(depth int, notified chan<- struct{}, _ notifier) (driverCQ, error)
		Listen(address string, _ ListenOptions) (driverListener, error)
		Close() error
	}
	driverIdentified = interface{ Identify() (wire, adapter string) }
	driverWatched    = interface{ Watch(func(Event)) }

	driverPD = interface {
		Register(buf []byte, backing *sys.SharedMemory, _ MROptions) (driverMR, error)
		NewMW(MWOptions) (driverMW, error)
		NewAH(Path) (driverAH, error)
		NewSRQ(SRQOptions, notifier) (driverSRQ, error)
		NewQP(_ QPOptions, send, recv driverCQ, _ driverSRQ, _ notifier) (driverQP, error)
		Close() error
	}
	driverMR = interface {
		Describe() (addr uint64, localKey, remoteKey uint32)
		Close() error
	}
	driverMW = interface {
		Key() uint32
		BoundTo() (localKey uint32)
		Close() error
	}
	driverAH = interface {
		MTU() int
		Close() error
	}
	driverCQ = interface {
		Poll([]Completion) (int, error)
		Wait(context.Context, []Completion) (int, error)
		Arm(ArmMode) error
		Resize(depth int) error
		Close() error
	}
	driverSRQ = interface {
		PostRecv([]RecvRequest) (int, error)
		SetLimit(limit int) error
		Resize(depth int) error
		Close() error
	}
	driverQP = interface {
		Number() uint32
		Address() (QPAddress, error)
		PostSend([]SendRequest) (int, error)
		PostRecv([]RecvRequest) (int, error)
		Query() QPAttrs
		Modify(QPAttrs, AttrMask) error
		Err() error
		Connect(_ context.Context, address string, _ ConnOptions) (ConnInfo, error)
		Disconnect(context.Context) error
		JoinGroup(GID) error
		LeaveGroup(GID) error
		Close() error
	}
	driverPatterned = interface {
		PostPatterned([]SendRequest) (int, error)
	}
	driverSocketQP = interface {
		ConnectSocket(context.Context, *net.TCPConn, ConnOptions) (ConnInfo, error)
	}
	driverSocketDevice = interface {
		AwaitRequest(context.Context, *net.TCPConn) (driverConnRequest, error)
	}
	driverListener = interface {
		Addr() netip.AddrPort
		Next(context.Context) (driverConnRequest, error)
		Close() error
	}
	driverConnRequest = interface {
		Info() ConnInfo
		Accept(context.Context, driverQP, ConnOptions) error
		Reject(privateData []byte) error
	}
)
