package nd

import (
	"testing"
	"time"
)

// partings are the ways to give up a connection that is half made.
var partings = map[string]func(*host, *end){
	"disconnect": func(h *host, e *end) { want(h.t, pend(h.t, e.connector.Disconnect).wait(), Success) },
	"flush":      func(h *host, e *end) { want(h.t, e.Flush(), Success) },
	"connector":  func(h *host, e *end) { h.release(e.connector) },
	"queue pair": func(h *host, e *end) { h.release(e.QueuePair) },
	"reject or cancel": func(_ *host, e *end) {
		if e.connector.Reject(Buffer{}) != Success {
			e.connector.Cancel()
		}
	},
}

func TestAcceptWaitsForCompleteConnect(t *testing.T) {
	h := newHost(t)
	client, server := h.newEnd(nil), h.newEnd(nil)
	client.setTimeout(10 * time.Millisecond) // which is for transfers only
	server.setTimeout(10 * time.Millisecond)
	accepting := h.answer(client, server)
	notified := pend(t, server.connector.NotifyDisconnect)
	time.Sleep(50 * time.Millisecond)
	want(t, accepting.now(), Pending)
	want(t, server.Send(0, nil, 0), ConnectionInvalid)

	client.setTimeout(patience)
	server.setTimeout(patience)
	want(t, max(client.Receive(1, nil), client.connector.CompleteConnect(), accepting.wait()), Success)
	server.deliver(client, 0)
	client.expect(1, TypeReceive, Success)
	want(t, notified.now(), Pending)
}

func TestClientAbandonsAnAcceptance(t *testing.T) {
	for name, part := range partings {
		t.Run(name, func(t *testing.T) {
			h := newHost(t)
			client, server := h.newEnd(nil), h.newEnd(nil)
			want(t, server.Receive(1, nil), Success)
			accepting := h.answer(client, server)
			notified := pend(t, server.connector.NotifyDisconnect)
			part(h, client)
			want(t, accepting.wait(), ConnectionAborted)
			want(t, notified.wait(), Success)
			server.expect(1, TypeReceive, Canceled)
			want(t, server.Send(0, nil, 0), ConnectionInvalid)
			want(t, server.connector.Connect(loopback, server.offer(), newCall(t)), ConnectionInvalid)

			fresh := h.newEnd(nil)
			fresh.connector = server.connector
			h.join(h.newEnd(nil), fresh)
			want(t, pend(t, fresh.connector.NotifyDisconnect).now(), Pending)
		})
	}
}

func TestServerAbandonsItsAcceptance(t *testing.T) {
	for name, part := range partings {
		t.Run(name, func(t *testing.T) {
			h := newHost(t)
			client, server := h.newEnd(nil), h.newEnd(nil)
			want(t, server.Receive(1, nil), Success)
			accepting := h.answer(client, server)
			part(h, server)
			want(t, accepting.now(), Canceled)
			server.expect(1, TypeReceive, Canceled)
			want(t, pend(t, client.connector.NotifyDisconnect).wait(), Success)
			want(t, client.connector.CompleteConnect(), Success)
		})
	}
}

func TestAcceptTimesOut(t *testing.T) {
	h := newHost(t)
	impatient := newHost(t)
	impatient.provider.answerTimeout = 20 * time.Millisecond
	client, server := h.newEnd(nil), impatient.newEnd(nil)
	want(t, impatient.answer(client, server).wait(), IOTimeout)
	want(t, pend(t, client.connector.NotifyDisconnect).wait(), Success)
}

func TestBriefConnectionIsAccepted(t *testing.T) {
	for range 20 {
		h := newHost(t)
		client, server := h.newEnd(nil), h.newEnd(nil)
		accepting := h.answer(client, server)
		want(t, client.connector.CompleteConnect(), Success)
		h.release(client.connector)
		want(t, accepting.wait(), Success)
		want(t, pend(t, server.connector.NotifyDisconnect).wait(), Success)
	}
}

func TestReceiveMayPrecedeTheEndOfAccept(t *testing.T) {
	h, other := newHost(t), newHost(t)
	client, server := other.newEnd(nil), h.newEnd(nil)
	want(t, max(client.Receive(1, nil), server.Receive(2, nil)), Success)
	accepting := h.answer(client, server)
	func() {
		h.mu.Lock() // without which the call can't finish
		defer h.mu.Unlock()
		want(t, max(client.connector.CompleteConnect(), client.Send(0, nil, SilentSuccess)), Success)
		server.expect(2, TypeReceive, Success)
		want(t, server.Send(0, nil, SilentSuccess), Success)
		want(t, accepting.now(), Pending)
	}()
	parting := pend(t, server.connector.Disconnect)
	want(t, accepting.now(), Success)
	want(t, parting.wait(), Success)
	client.expect(1, TypeReceive, Success)
}
