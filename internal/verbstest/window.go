package verbstest

import (
	"strings"

	"github.com/darter-rdma/darter/verbs"
)

func windowCases() []testCase {
	cases := []testCase{
		symmetric("window/type2/other-queue-pair", windowOfOtherQP, windows),
		symmetric("window/type2/local-invalidate", invalidateLocally, windows),
		symmetric("window/type2/remote-invalidate", invalidateRemotely, windows),
		symmetric("window/type1/every-queue-pair", windowOfDomain, windows),
		symmetric("window/type1/unbind", unbindByEmptyBind, windows),
		symmetric("window/bad-binds", badBinds, windows),
		symmetric("window/bad-remote-invalidate", badRemoteInvalidate, windows),
	}
	for i, options := range []verbs.MWOptions{{DomainWide: true}, {}} {
		prefix := []string{"window/type1/", "window/type2/"}[i]
		cases = append(cases,
			symmetric(prefix+"access", func(s *side) { windowAccess(s, options) }, windows),
			symmetric(prefix+"bounds-and-rights", func(s *side) { windowRefusals(s, options) }, windows),
			symmetric(prefix+"stale-key", func(s *side) { staleWindowKey(s, options) }, windows),
			symmetric(prefix+"holds-its-region", func(s *side) { windowHoldsRegion(s, options) }, windows))
	}
	return cases
}

// Windows open windowSize bytes at windowStart of a region that has no remote
// rights of its own.
const windowStart, windowSize, windowedSize = 1000, 2000, 4 * kib

func (s *side) newWindow(options verbs.MWOptions) *verbs.MW { return keep(s, get(s.pd.NewMW(options))) }

func bindRequest(mw *verbs.MW, piece verbs.Piece, rights verbs.Access) verbs.SendRequest {
	return verbs.SendRequest{ID: 1, Op: verbs.OpBind, Window: mw, Key: mw.NextKey(), Local: []verbs.Piece{piece}, Access: rights}
}

func invalidate(key uint32) verbs.SendRequest {
	return verbs.SendRequest{ID: 2, Op: verbs.OpInvalidate, Key: key}
}

// A window belongs to the target. The initiator has only remote.
type window struct {
	mw     *verbs.MW
	mr     *verbs.MR
	remote verbs.Remote
}

// openWindow has the target bind a new window. Both sides call it.
func (c *conn) openWindow(kind memory, options verbs.MWOptions, rights verbs.Access) *window {
	w := new(window)
	if !c.initiates {
		w.mr = c.regionIn(c.pd, kind, windowedSize, verbs.MROptions{Access: verbs.LocalWrite | verbs.BindWindows})
		w.mw = c.newWindow(options)
	}
	c.bindWindow(w, rights)
	return w
}

// bindWindow has the target bind w under a new key. Both sides call it.
func (c *conn) bindWindow(w *window, rights verbs.Access) {
	if c.initiates {
		w.remote = hear[verbs.Remote](c.side)
		return
	}
	bind := bindRequest(w.mw, w.mr.Slice(windowStart, windowSize), rights)
	c.do(bind)
	w.remote = verbs.Remote{Addr: w.mr.Addr() + windowStart, Key: bind.Key}
	tell(c.side, w.remote)
}

// useWindow has the initiator fill the window and read it back, twice, so that
// a provider that remembers keys has done so. Both sides call it.
func (c *conn) useWindow(w *window, seed int) {
	if c.initiates {
		source, sink := c.filled(heap, windowSize, seed), c.region(heap, windowSize)
		for range 2 {
			c.do(write(1, whole(source), w.remote), read(2, whole(sink), w.remote))
			wantNoise("the data read back", sink.Bytes(), seed)
		}
	}
	c.meet()
	w.wantContents(seed)
}

func (w *window) wantContents(seed int) {
	if w.mr != nil {
		wantSpans(w.mr, []span{{windowStart, windowSize}}, func(int) []byte { return noise(seed, windowSize) })
	}
}

func windowAccess(s *side, options verbs.MWOptions) {
	c := s.connect()
	for seed, kind := range memories {
		s.step = string(kind)
		w := c.openWindow(kind, options, remoteRights)
		if s.initiates && s.caps.Atomics {
			old := s.region(heap, 8)
			for i := range 3 {
				c.do(fetchAdd(i, whole(old), w.remote.At(windowSize-8), 1))
				equal("the old value", word(old, 0), uint64(i))
			}
		}
		c.useWindow(w, seed)
	}
}

func windowRefusals(s *side, options verbs.MWOptions) {
	for _, kind := range memories {
		for _, op := range s.remoteOps() {
			for _, offset := range []int{-8, windowSize} {
				s.stepf("%s, %v at offset %d", kind, op, offset)
				c := s.connect()
				w := c.openWindow(kind, options, remoteRights)
				c.useWindow(w, 1)
				c.deny(op, w.remote.At(offset))
				w.wantContents(1)
			}
			s.stepf("%s, %v without the right", kind, op)
			c := s.connect()
			w := c.openWindow(kind, options, remoteRights&^rightFor(op))
			c.deny(op, w.remote)
			if !s.initiates {
				wantZeros("the region", w.mr.Bytes())
			}
		}
	}
}

func staleWindowKey(s *side, options verbs.MWOptions) {
	for _, kind := range memories {
		s.step = string(kind)
		c := s.connect()
		w := c.openWindow(kind, options, remoteRights)
		c.useWindow(w, 1)
		stale := w.remote
		if !s.initiates && !options.DomainWide {
			c.do(invalidate(stale.Key))
		}
		c.bindWindow(w, remoteRights)
		c.useWindow(w, 2)
		c.deny(verbs.OpWrite, stale)
		w.wantContents(2)
	}
}

func windowHoldsRegion(s *side, options verbs.MWOptions) {
	for _, kind := range memories {
		s.step = string(kind)
		c := s.connect()
		w := c.openWindow(kind, options, remoteRights)
		if !s.initiates {
			err := w.mr.Close()
			wantError(err, verbs.ErrInUse)
			require(strings.Contains(err.Error(), "memory window"), "the error %q doesn't name the window", err)
		}
		s.meet()
		c.useWindow(w, 1)
		if !s.initiates {
			must(w.mw.Close())
		}
		c.deny(verbs.OpWrite, w.remote)
		if !s.initiates {
			w.wantContents(1)
			must(w.mr.Close())
		}
	}
}

func windowOfOtherQP(s *side) {
	c := s.connect()
	for _, kind := range memories {
		s.step = string(kind)
		w := c.openWindow(kind, verbs.MWOptions{}, remoteRights)
		c.useWindow(w, 1)
		s.connect().deny(verbs.OpWrite, w.remote)
		w.wantContents(1)
		s.meet()
		c.useWindow(w, 2)
	}
}

func windowOfDomain(s *side) {
	binder, other := s.connect(), s.connect()
	for _, kind := range memories {
		s.step = string(kind)
		other.useWindow(binder.openWindow(kind, verbs.MWOptions{DomainWide: true}, remoteRights), 1)
	}
}

func unbindByEmptyBind(s *side) {
	for _, kind := range memories {
		s.step = string(kind)
		c := s.connect()
		w := c.openWindow(kind, verbs.MWOptions{DomainWide: true}, remoteRights)
		c.useWindow(w, 1)
		if !s.initiates {
			c.do(bindRequest(w.mw, w.mr.Slice(0, 0), 0))
		}
		c.denyUnbound(w)
	}
}

// denyUnbound checks that w is shut, and no longer holds its region.
func (c *conn) denyUnbound(w *window) {
	c.deny(verbs.OpWrite, w.remote)
	if !c.initiates {
		w.wantContents(1)
		must(w.mr.Close())
	}
}

func invalidateLocally(s *side) {
	for _, kind := range memories {
		s.step = string(kind)
		c := s.connect()
		w := c.openWindow(kind, verbs.MWOptions{}, remoteRights)
		c.useWindow(w, 1)
		if !s.initiates {
			c.do(invalidate(w.remote.Key))
		}
		c.denyUnbound(w)
	}
}

func invalidateRemotely(s *side) {
	for _, kind := range memories {
		for _, n := range []int{0, 20, 100 * kib} {
			s.stepf("%s, %d bytes", kind, n)
			c, message := s.connect(), s.region(kind, n+1)
			if !s.initiates {
				c.offer(1, whole(message))
			}
			w := c.openWindow(kind, verbs.MWOptions{}, remoteRights)
			c.useWindow(w, 1)
			if s.initiates {
				copy(message.Bytes(), noise(2, n))
				c.do(verbs.SendRequest{Op: verbs.OpSendInvalidate, Key: w.remote.Key, Local: part(message, 0, n)})
			} else {
				c.received(verbs.Completion{ID: 1, Op: verbs.OpRecvInvalidate, Len: n, Invalidated: w.remote.Key})
				wantNoise("the message", message.Bytes()[:n], 2)
			}
			c.denyUnbound(w)
		}
	}
}

func badBinds(s *side) {
	mr := s.region(heap, 64)
	bindTo := func(rights verbs.Access) verbs.SendRequest {
		region := s.regionIn(s.pd, heap, 64, verbs.MROptions{Access: rights})
		return bindRequest(s.newWindow(verbs.MWOptions{}), region.Slice(0, 64), verbs.RemoteWrite)
	}
	bound := func(c *conn, options verbs.MWOptions) verbs.SendRequest {
		bind := bindRequest(s.newWindow(options), mr.Slice(0, 64), verbs.RemoteRead)
		c.do(bind)
		return bind
	}
	for _, bad := range []struct {
		name    string
		request func(*conn) verbs.SendRequest
	}{
		{"a region without BindWindows", func(*conn) verbs.SendRequest { return bindTo(verbs.LocalWrite) }},
		{"a region without LocalWrite", func(*conn) verbs.SendRequest { return bindTo(verbs.BindWindows) }},
		{"beyond the region", func(*conn) verbs.SendRequest {
			return bindRequest(s.newWindow(verbs.MWOptions{}), mr.Slice(1, 64), verbs.RemoteRead)
		}},
		{"a type 2 window that is bound", func(c *conn) verbs.SendRequest {
			return bindRequest(bound(c, verbs.MWOptions{}).Window, mr.Slice(0, 8), verbs.RemoteRead)
		}},
		{"invalidating a type 1 window", func(c *conn) verbs.SendRequest {
			return invalidate(bound(c, verbs.MWOptions{DomainWide: true}).Key)
		}},
		{"invalidating by a wrong key", func(c *conn) verbs.SendRequest {
			return invalidate(bound(c, verbs.MWOptions{}).Key ^ 1)
		}},
		{"invalidating a region", func(*conn) verbs.SendRequest { return invalidate(mr.Remote(0).Key) }},
	} {
		s.step = bad.name
		c := s.connect()
		if s.initiates {
			request := bad.request(c)
			c.post(request)
			c.ended(c.sendCQ, int(request.ID), verbs.StatusBind)
			c.failed(verbs.StatusBind)
		}
		s.meet()
	}
}

// badRemoteInvalidate names a window that the sender has no say over, and which
// must go on working.
func badRemoteInvalidate(s *side) {
	owner := s.connect()
	for _, options := range []verbs.MWOptions{{}, {DomainWide: true}} {
		s.stepf("%+v", options)
		c := s.connect()
		c.offer(1, nil)
		w := owner.openWindow(allocated, options, remoteRights)
		if s.initiates {
			c.post(verbs.SendRequest{Op: verbs.OpSendInvalidate, Key: w.remote.Key})
		}
		// Transports differ in the status that they give this fault.
		c.spoiled()
		require(c.next(c.recvCQ).Status != verbs.StatusSuccess, "the message was received")
		owner.useWindow(w, 1)
	}
}
