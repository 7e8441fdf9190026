package darter_test

import (
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/darter-rdma/darter"
	"github.com/darter-rdma/darter/internal/rig"
)

// udpSockets counts this process's.
func udpSockets(t *testing.T) (n int) {
	table := rig.ProcFile(t, os.Getpid(), "net/udp") + rig.ProcFile(t, os.Getpid(), "net/udp6")
	for _, target := range rig.Descriptors(t, os.Getpid()) {
		if inode, ok := strings.CutPrefix(target, "socket:["); ok && strings.Contains(table, " "+strings.TrimSuffix(inode, "]")+" 2 ") {
			n++
		}
	}
	return n
}

func TestOnlyAPeerWakesRoCE(t *testing.T) {
	rig.Alone(t, func() {
		insider := darter.Options{Secret: []byte(sharedSecret)}
		_, address := listenAt(t, insider, "")
		for _, scheme := range []string{"", "iwarp://"} {
			rig.Check(t, dialError(t, insider, scheme+address))
		}
		for _, secret := range [][]byte{nil, []byte(sharedSecret + "!")} {
			rig.Is(t, dialError(t, darter.Options{Secret: secret}, "roce://"+address), darter.ErrAuth)
		}
		_, other := listenAt(t, insider, "iwarp://")
		rig.Is(t, dialError(t, insider, "roce://"+other), darter.ErrTransport, "roce: the listener insists on iwarp")
		if n := udpSockets(t); n != 0 {
			t.Fatalf("%d UDP sockets are open", n)
		}
		if rig.Check(t, dialError(t, insider, "roce://"+address)); udpSockets(t) == 0 {
			t.Fatal("RoCE's sockets aren't where this test looks for them")
		}
	})
}

func TestTLSRulesOutRoCE(t *testing.T) {
	options := darter.Options{TLS: rig.TLSConfig(t)}
	_, address := listenAt(t, options, "")
	rig.Is(t, dialError(t, options, "roce://"+address), darter.ErrTransport, "roce: it isn't encrypted")
	_, err := open(t, options).Listen("roce://127.0.0.1:0")
	rig.Is(t, err, darter.ErrTransport, "roce: it isn't encrypted")
}

func TestBadRoCESettingHurtsOnlyItsUsers(t *testing.T) {
	node := open(t, darter.Options{})
	_, address := listenAt(t, darter.Options{}, "")
	rig.Check(t, errorOf(node.Listen("roce://127.0.0.1:0")))
	t.Setenv("DARTER_ROCE_MTU", "1500")
	rig.Check(t, dialError(t, darter.Options{}, address))
	rig.Is(t, openError(darter.Options{Transport: "roce"}), darter.ErrInvalid, "DARTER_ROCE_MTU")
	rig.Is(t, errorOf(node.Dial(rig.Context(t), "roce://"+address)), darter.ErrTransport, "the listener can't use it")
	t.Setenv("DARTER_ROCE_MTU", "")
	rig.Check(t, errorOf(node.Dial(rig.Context(t), "roce://"+address)))
}

// Regions and grants come and go while the device opens. All that remain must work on it.
func TestRoCELearnsOfEarlierMemory(t *testing.T) {
	for round := range 20 {
		ctx, target := rig.Context(t), end{node: open(t, darter.Options{DisableOffload: round%2 == 1})}
		region := target.newRegion(t, 1<<20, true)
		kept, revoked := grantPart(t, region, 0, 1<<20, everyRight), grantPart(t, region, 0, 8, everyRight)
		rig.Check(t, revoked.Revoke(ctx))
		var connected atomic.Bool
		var keys []darter.Key
		churned := aside(t, func() error {
			for !connected.Load() && len(keys) < 200 {
				key, err := churn(target.node)
				if err != nil {
					return err
				}
				keys = append(keys, key)
			}
			return nil
		})
		a, b := connect(t, open(t, darter.Options{Transport: "roce"}), target.node)
		connected.Store(true)
		churned()
		for _, key := range keys {
			rig.Check(t, a.Put(ctx, key.At(0), []byte{1}))
		}
		rig.Is(t, a.Put(ctx, revoked.Key().At(0), []byte{1}), darter.ErrKey)

		want, got := rig.Pattern(1, 1<<20), make([]byte, 1<<20)
		rig.Check(t, a.Put(ctx, kept.Key().At(0), want))
		sent := aside(t, func() error { return b.Send(ctx, 1, region.Bytes()) })
		rig.Check(t, errorOf(a.Recv(ctx, 1, got)))
		sent()
		same(t, got, want)
		rig.Check(t, a.node.Close(), b.node.Close())
	}
}

// churn makes two regions with a grant each, closes one, and returns the other's key.
func churn(node *darter.Node) (key darter.Key, _ error) {
	for _, keep := range []bool{false, true} {
		region, err := node.Register(make([]byte, 8))
		if err != nil {
			return key, err
		}
		grant, err := region.Grant(0, 8, everyRight)
		if err == nil && !keep {
			err = region.Close()
		}
		if err != nil {
			return key, err
		}
		key = grant.Key()
	}
	return key, nil
}
