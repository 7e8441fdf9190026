package bench

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/darter-rdma/darter"

	"github.com/darter-rdma/darter/internal/app/transport"
)

type recorder struct {
	results []Result
	skipped []string
}

func (*recorder) Starting(Case, int) {}

func (r *recorder) Measured(result Result) error {
	r.results = append(r.results, result)
	return nil
}

func (r *recorder) Skipped(name string, reason error) {
	r.skipped = append(r.skipped, fmt.Sprintf("%s: %v", name, reason))
}

// serve runs a listener until the test ends, and returns its address.
func serve(t *testing.T) string { return serveWith(t, nil) }

func serveWith(t *testing.T, secret []byte) string {
	t.Helper()
	listener, err := Listen("127.0.0.1:0", secret)
	if err != nil {
		t.Fatal(err)
	}
	ended := make(chan error)
	go func() { ended <- listener.Serve(t.Context(), func(net.Addr, error) {}) }()
	t.Cleanup(func() {
		if err := <-ended; err != nil {
			t.Error(err)
		}
	})
	return listener.Addr().String()
}

func runAgainst(t *testing.T, address string, s Selection) (*recorder, error) {
	t.Helper()
	plan, err := s.Plan()
	if err != nil {
		t.Fatal(err)
	}
	session, err := Dial(t.Context(), address, nil)
	if err != nil {
		return nil, err
	}
	seen := new(recorder)
	return seen, errors.Join(session.Run(plan, seen), session.Close())
}

func eachTransport(t *testing.T, test func(t *testing.T, name string)) {
	for _, name := range []string{"shm", "iwarp", "roce"} {
		t.Run(name, func(t *testing.T) {
			if name == "shm" && runtime.GOOS != "linux" {
				t.Skip("shm needs Linux")
			}
			test(t, name)
		})
	}
}

func TestEveryCaseVerifies(t *testing.T) {
	eachTransport(t, func(t *testing.T, name string) {
		address := serve(t)
		for memory, window := range map[Memory]int{Alloc: 32, Heap: 7} {
			s := selection(name)
			s.Memory, s.Window, s.Sizes = memory, window, []int{1, 8, 129, 70_001}
			seen, err := runAgainst(t, address, s)
			if err != nil {
				t.Fatalf("%s: %v", memory, err)
			}
			if want := 2 * (7*len(s.Sizes) + 2); len(seen.results) != want {
				t.Errorf("%d results, want %d", len(seen.results), want)
			}
			for _, r := range seen.results {
				if !r.Verified || r.MessagesPerSecond <= 0 || (r.Latency != nil) != (r.Mode == Latency) {
					t.Errorf("%#v", r)
				}
			}
		}
	})
}

func TestWidestWindow(t *testing.T) {
	eachTransport(t, func(t *testing.T, name string) {
		s := selection(name)
		s.Mode, s.Window, s.Sizes, s.Duration = Rate, MaxWindow, []int{8}, 50*time.Millisecond
		if _, err := runAgainst(t, serve(t), s); err != nil {
			t.Error(err)
		}
	})
}

// A faulty endpoint has some steps replaced.
type faulty struct {
	endpoint
	side         *side
	afterPrepare func(*side, round)
	afterRun     func(*side, *tally)
	unreachable  bool
}

func (s *side) itself() *side { return s }

func (f faulty) prepare(r round) {
	f.endpoint.prepare(r)
	if f.afterPrepare != nil {
		f.afterPrepare(f.side, r)
	}
}

func (f faulty) run(ctx context.Context, r round) (tally, error) {
	t, err := f.endpoint.run(ctx, r)
	if f.afterRun != nil {
		f.afterRun(f.side, &t)
	}
	return t, err
}

func (f faulty) connect(ctx context.Context, peer netip.AddrPort) error {
	if f.unreachable && f.side.Transport == "shm" {
		return errors.New("another host")
	}
	return f.endpoint.connect(ctx, peer)
}

// inject makes every endpoint faulty until the test ends. Call it before serve.
func inject(t *testing.T, fault faulty) {
	sound := operations
	t.Cleanup(func() { operations = sound })
	operations = slices.Clone(sound)
	for i, op := range sound {
		operations[i].open = func(c Case, r role, t token) (endpoint, error) {
			e, err := op.open(c, r, t)
			if err != nil {
				return nil, err
			}
			f := fault
			f.endpoint, f.side = e, e.(interface{ itself() *side }).itself()
			return f, nil
		}
	}
}

func wantMismatch(t *testing.T, address string, s Selection) {
	t.Helper()
	seen, err := runAgainst(t, address, s)
	if err == nil || !strings.Contains(err.Error(), errMismatch.Error()) || len(seen.results) > 0 {
		t.Errorf("%s %s: got %v", s.Ops, s.Mode, err)
	}
}

// One bit is wrong, on one side, in the timed round only.
func TestCorruptionFailsTheRun(t *testing.T) {
	for culprit, cases := range map[role][]string{
		initiator: {
			"send latency", "send rate", "write latency", "write rate",
			"tag latency", "tag rate", "put latency", "put rate", "stream latency", "stream rate",
		},
		responder: {
			"send latency", "write latency", "read latency", "read rate", "atomic latency", "atomic rate",
			"tag latency", "put latency", "get latency", "get rate", "fadd latency", "fadd rate", "stream latency",
		},
	} {
		eachTransport(t, func(t *testing.T, name string) {
			s := selection(name)
			inject(t, faulty{afterPrepare: func(s *side, r round) {
				switch {
				case s.role != culprit || r.Duration != selection().Duration:
				case s.payload == counter{}:
					s.destination[3] ^= 1
				default:
					s.source[3] ^= 1
				}
			}})
			address := serve(t)
			for _, c := range cases {
				op, mode, _ := strings.Cut(c, " ")
				s.Ops, s.Mode = []string{op}, Mode(mode)
				wantMismatch(t, address, s)
			}
		})
	}
}

func TestStreamOutOfStepFailsTheRun(t *testing.T) {
	inject(t, faulty{afterPrepare: func(s *side, _ round) { s.source[0] ^= 1 }})
	s := selection("iwarp")
	s.Ops = []string{"stream"}
	wantMismatch(t, serve(t), s)
}

func TestLostOperationFailsTheRun(t *testing.T) {
	inject(t, faulty{afterRun: func(s *side, t *tally) {
		if s.role == initiator {
			t.count++
		}
	}})
	address, s := serve(t), selection("iwarp")
	for op, mode := range map[string]Mode{
		"send": Rate, "write": Latency, "atomic": Rate, "tag": Rate, "put": Latency, "fadd": Rate, "stream": Rate,
	} {
		s.Ops, s.Mode = []string{op}, mode
		wantMismatch(t, address, s)
	}
}

func TestUnreachableTransportIsSkippedUnlessNamed(t *testing.T) {
	t.Setenv("DARTER_IBVERBS_ADAPTER", "none") // so that a host's adapter is skipped too
	inject(t, faulty{unreachable: true})
	address, s := serve(t), selection()
	s.Ops = []string{"atomic"}
	seen, err := runAgainst(t, address, s)
	if err != nil || len(seen.results) != 2 || len(seen.skipped) != len(transport.Usual())-1 || !strings.HasPrefix(seen.skipped[0], "shm: ") {
		t.Errorf("got %+v, %v", seen, err)
	}
	s.Transports = []string{"shm", "iwarp"}
	if _, err := runAgainst(t, address, s); !errors.As(err, new(unusableError)) {
		t.Errorf("got %v", err)
	}
}

// shortenPatience applies until the test ends. Call it before serve.
func shortenPatience(t *testing.T) {
	usual := patience
	t.Cleanup(func() { patience = usual })
	patience = time.Second
}

func TestListenerOutlivesStrangers(t *testing.T) {
	shortenPatience(t)
	address := serve(t)
	stranger, err := openControlNode(nil)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = stranger.Close() }()
	hello, tooLarge := encode(t, message{Kind: kindHello}), validCase
	tooLarge.Size = MaxSize + 1
	for _, c := range []struct {
		says []byte
		want string
	}{
		{nil, ""},
		{[]byte("GET / \n"), "doesn't speak"},
		{encode(t, message{Kind: kindCount}), "out of turn"},
		{slices.Concat(hello, encode(t, message{Kind: kindOpen, Case: tooLarge})), "to 1 GiB"},
		{slices.Concat(hello, encode(t, message{Kind: kindOpen, Case: validCase})), "ready"},
	} {
		conn, err := stranger.DialStream(t.Context(), address)
		if err != nil {
			t.Fatal(err)
		}
		_, err = conn.Write(c.says)
		if err := errors.Join(err, conn.SetDeadline(time.Now().Add(time.Minute))); err != nil {
			t.Fatal(err)
		}
		heard, err := io.ReadAll(conn) // until it is dropped
		if err := errors.Join(err, conn.Close()); err != nil || !strings.Contains(string(heard), c.want) {
			t.Errorf("said %q, heard %q, %v", c.says, heard, err)
		}
	}
	s := selection("iwarp")
	s.Ops = []string{"atomic"}
	if _, err := runAgainst(t, address, s); err != nil {
		t.Error(err)
	}
}

func TestSecondClientIsTurnedAway(t *testing.T) {
	shortenPatience(t)
	address := serve(t)
	first, err := Dial(t.Context(), address, nil)
	if err != nil {
		t.Fatal(err)
	}
	if _, err := Dial(t.Context(), address, nil); err == nil || !strings.Contains(err.Error(), "busy") {
		t.Errorf("got %v", err)
	}
	if err := first.Close(); err != nil {
		t.Error(err)
	}
}

func TestSilentListenerIsAnError(t *testing.T) {
	shortenPatience(t)
	silent, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = silent.Close() }()
	if _, err := Dial(t.Context(), silent.Addr().String(), nil); err == nil || !strings.Contains(err.Error(), "running there?") {
		t.Errorf("got %v", err)
	}
}

func TestOnlyTheSecretAdmits(t *testing.T) {
	secret := []byte("sixteen bytes or more")
	address := serveWith(t, secret)
	for _, wrong := range [][]byte{nil, []byte("sixteen other bytes")} {
		if _, err := Dial(t.Context(), address, wrong); !errors.Is(err, darter.ErrAuth) {
			t.Errorf("with %q: %v", wrong, err)
		}
	}
	// The data connections need it too, whoever has the control connection.
	for _, op := range []string{"send", "tag", "stream"} {
		for known, admitted := range map[string]bool{string(secret): true, "": false} {
			s := selection("iwarp")
			s.Ops, s.Mode = []string{op}, Latency
			plan, err := s.Plan()
			if err != nil {
				t.Fatal(err)
			}
			session, err := Dial(t.Context(), address, secret)
			if err != nil {
				t.Fatal(err)
			}
			session.secret = []byte(known)
			if err := errors.Join(session.Run(plan, new(recorder)), session.Close()); admitted != (err == nil) {
				t.Errorf("%s, knowing %q: %v", op, known, err)
			}
		}
	}
}
