// Package pmitest is a launcher's side of PMI-1, for tests. Like mpiexec and srun, it shows a
// key only after the barrier, and answers for its name service meanwhile.
package pmitest

import (
	"bufio"
	"fmt"
	"math/rand/v2"
	"net"
	"strconv"
	"sync"
	"testing"

	"github.com/darter-rdma/darter/internal/rig"
	"github.com/darter-rdma/darter/internal/wire/pmi"
)

// A Server serves one job until its test ends. Set its fields before a rank connects. Its
// methods belong to the test's goroutine.
type Server struct {
	// MaxValue is the limit on values that it states.
	MaxValue int
	// NoNames makes it refuse every request to its name service.
	NoNames bool

	t       *testing.T
	size    int
	address string
	tasks   sync.WaitGroup

	mu          sync.Mutex
	conns       []net.Conn
	waiting     []net.Conn
	keys, names map[string]string
	released    bool
	finalized   int
}

// NewServer returns a server for a job of that size.
func NewServer(t *testing.T, size int) *Server {
	// A process remembers the launchers that it has used, so each has an address of its own.
	listener, err := net.Listen("tcp", Loopback()+":0")
	rig.Check(t, err)
	s := &Server{
		MaxValue: 1024, t: t, size: size, address: listener.Addr().String(),
		keys: make(map[string]string), names: make(map[string]string),
	}
	var accepting sync.WaitGroup
	accepting.Go(func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			s.start(conn)
		}
	})
	t.Cleanup(func() {
		rig.Check(t, listener.Close())
		accepting.Wait()
		for _, conn := range s.conns {
			rig.Check(t, conn.Close())
		}
		s.tasks.Wait()
	})
	return s
}

// Loopback returns an address on loopback that no other test is likely to use.
func Loopback() string {
	return fmt.Sprintf("127.%d.%d.%d", 1+rand.IntN(254), rand.IntN(256), 1+rand.IntN(254))
}

// Variables returns the environment of a rank that connects by PMI_PORT, in a new map.
func (s *Server) Variables(rank int) map[string]string {
	return map[string]string{"PMI_PORT": s.address, "PMI_ID": strconv.Itoa(rank)}
}

// Value returns what has been put under a key.
func (s *Server) Value(key string) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.keys[key]
}

// Finalized returns how many ranks have ended their sessions.
func (s *Server) Finalized() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.finalized
}

func (s *Server) start(conn net.Conn) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.conns = append(s.conns, conn)
	s.tasks.Go(func() {
		for reader := bufio.NewReaderSize(conn, pmi.MaxRequest); ; {
			line, err := reader.ReadSlice('\n')
			if err != nil {
				return
			}
			s.mu.Lock()
			fmt.Fprint(conn, s.answer(conn, line))
			s.mu.Unlock()
		}
	})
}

func (s *Server) answer(conn net.Conn, line []byte) string {
	m, _ := pmi.Parse(line) // a malformed one has no command
	key, service := string(m.Value("key")), string(m.Value("service"))
	switch string(m.Value("cmd")) {
	case "initack":
		return fmt.Sprintf("cmd=initack\ncmd=set size=%d\ncmd=set rank=%s\ncmd=set debug=0\n", s.size, m.Value("pmiid"))
	case "init":
		return "cmd=response_to_init pmi_version=1 pmi_subversion=1 rc=0\n"
	case "get_maxes":
		return fmt.Sprintf("cmd=maxes kvsname_max=256 keylen_max=64 vallen_max=%d\n", s.MaxValue)
	case "get_my_kvsname":
		return "cmd=my_kvsname kvsname=kvs_0\n"
	case "put":
		s.keys[key] = string(m.Value("value"))
		return "cmd=put_result rc=0 msg=success\n"
	case "get":
		if value, ok := s.keys[key]; ok && s.released {
			return "cmd=get_result rc=0 msg=success value=" + value + "\n"
		}
		return "cmd=get_result rc=-1 msg=not_found value=unknown\n"
	case "barrier_in":
		if s.waiting = append(s.waiting, conn); len(s.waiting) == s.size {
			s.released = true
			for _, waiter := range s.waiting {
				fmt.Fprint(waiter, "cmd=barrier_out\n")
			}
		}
		return ""
	case "publish_name":
		if s.NoNames || s.names[service] != "" {
			return "cmd=publish_result info=ok rc=1 msg=refused\n"
		}
		s.names[service] = string(m.Value("port"))
		return "cmd=publish_result info=ok rc=0 msg=success\n"
	case "lookup_name":
		if s.names[service] == "" {
			return "cmd=lookup_result info=fail\n"
		}
		return "cmd=lookup_result info=ok port=" + s.names[service] + "\n"
	case "finalize":
		s.finalized++
		return "cmd=finalize_ack\n"
	}
	s.t.Errorf("the launcher got %q", line)
	return "cmd=unknown\n"
}
