package rig

import (
	"net"
	"os/exec"
	"sync"
	"testing"
)

func TestSparePortSkipsOneInUse(t *testing.T) {
	for _, network := range []string{"udp4", "udp"} {
		port := SparePort()
		socket, err := net.ListenUDP(network, &net.UDPAddr{Port: port})
		Check(t, err)
		CloseAtEnd(t, socket)
		if nextPort.taken.Add(^uint32(0)); SparePort() == port {
			t.Errorf("the port %d is in use for %s", port, network)
		}
	}
}

func TestSparePortIsFreeWhileProcessesStart(t *testing.T) {
	var starter sync.WaitGroup
	starter.Go(func() {
		for t.Context().Err() == nil {
			_ = exec.Command("true").Run() // only the fork matters
		}
	})
	t.Cleanup(starter.Wait)
	for range 200 {
		socket, err := net.ListenUDP("udp", &net.UDPAddr{Port: SparePort()})
		Check(t, err)
		Check(t, socket.Close())
	}
}
