package verbstest

import "github.com/darter-rdma/darter/verbs"

func revokeCases() []testCase {
	return []testCase{
		symmetric("revoke/closed-region", useClosedRegion),
		symmetric("revoke/during-writes", func(s *side) { closeUnderTransfers(s, verbs.OpWrite) }),
		symmetric("revoke/during-reads", func(s *side) { closeUnderTransfers(s, verbs.OpRead) }),
	}
}

// useClosedRegion tries an old key after a new region has taken the same
// address and, where the memory outlives its region, the same bytes.
func useClosedRegion(s *side) {
	for _, kind := range memories {
		options := verbs.MROptions{Access: allRights, ZeroBased: s.canStartAtZero(kind)}
		for _, op := range s.remoteOps() {
			s.stepf("%s, %v", kind, op)
			c, mr := s.connect(), s.regionIn(s.pd, kind, 64, options)
			remote := swap(s, mr.Remote(0))
			if s.initiates {
				c.warm(remote)
			}
			s.meet()
			must(mr.Close())
			if kind == allocated {
				mr = s.regionIn(s.pd, kind, 64, options)
			} else {
				mr = keep(s, get(s.pd.Register(mr.Bytes(), options)))
			}
			c.deny(op, remote)
			wantZeros("the new region", mr.Bytes())
		}
	}
}

// closeUnderTransfers closes a region that the peer is busy with, and at once
// reuses its bytes. No write may land in them, and no read may succeed with them.
func closeUnderTransfers(s *side, op verbs.Op) {
	const size = 256 * kib
	for _, kind := range memories {
		for round := range 2 {
			s.stepf("%s, round %d", kind, round)
			c, mr := s.connect(), s.filled(kind, size, 1)
			if remote := swap(s, mr.Remote(0)); s.initiates {
				transferUntilRefused(c, access(op, 1, whole(mr), remote), mr)
				s.meet()
				continue
			}
			hear[string](s)
			must(mr.Close())
			if kind != allocated {
				copy(mr.Bytes(), noise(2, size))
			}
			c.faulted(verbs.StatusLocalAccess)
			s.meet()
			if kind != allocated {
				wantNoise("the bytes of a closed region", mr.Bytes(), 2)
			}
		}
	}
}

func transferUntilRefused(c *conn, request verbs.SendRequest, local *verbs.MR) {
	for i := 0; ; i++ {
		c.post(request)
		if i == 3 {
			tell(c.side, "under way")
		}
		got := c.next(c.sendCQ)
		if got.Status != verbs.StatusSuccess {
			require(i >= 3, "request %d ended with %q before the region was closed", i, got.Status)
			// The refusal may come between two requests, and then the second is flushed.
			require(got.Status == verbs.StatusRemoteAccess || got.Status == verbs.StatusFlushed || !c.caps.ExactStatus,
				"request %d ended with %q", i, got.Status)
			c.failed(verbs.StatusRemoteAccess)
			return
		}
		if i < 3 || !c.caps.Pinning || c.caps.Acknowledged {
			wantNoise("the data of a successful request", local.Bytes(), 1)
		}
		must(c.ctx.Err())
	}
}
