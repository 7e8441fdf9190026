package pmi

import (
	"errors"
	"strings"
	"testing"
)

func TestRepliesOfLaunchers(t *testing.T) {
	for _, c := range []struct {
		line, command, name, value string
		failed                     bool
	}{
		// MPICH 4.0
		{"cmd=response_to_init pmi_version=1 pmi_subversion=1 rc=0\n", "response_to_init", "pmi_version", "1", false},
		{"cmd=maxes kvsname_max=256 keylen_max=64 vallen_max=1024\n", "maxes", "vallen_max", "1024", false},
		{"cmd=get_result rc=-1 msg=key_a_not_found value=unknown\n", "get_result", "value", "unknown", true},
		{"cmd=barrier_out\n", "barrier_out", "rc", "", false},
		// Slurm 22.05
		{"cmd=my_kvsname rc=0 kvsname=7.0\n", "my_kvsname", "kvsname", "7.0", false},
		{"cmd=lookup_result info=fail\n", "lookup_result", "port", "", true},
		{"cmd=lookup_result info=ok port=3\n", "lookup_result", "port", "3", false},
		{"cmd=barrier_out rc=-1 msg=failed to send  temp kvs\n", "barrier_out", "msg", "failed", true},
	} {
		m, err := Parse([]byte(c.line))
		if err != nil || !m.Is(c.command) || string(m.Value(c.name)) != c.value || m.Failed() != c.failed {
			t.Errorf("%q: error %v, %s is %q, failed is %v", c.line, err, c.name, m.Value(c.name), m.Failed())
		}
	}
}

func TestRefusals(t *testing.T) {
	for _, line := range []string{"", "\n", "cmd=\n", "cmd=get", "rc=0 cmd=get\n", "cmd=a\ncmd=b\n", "HTTP/1.1 400\r\n"} {
		if _, err := Parse([]byte(line)); !errors.Is(err, ErrMalformed) {
			t.Errorf("%q gives %v", line, err)
		}
	}
	for _, value := range []string{"", "a b", "a=b", "a\n", "é"} {
		if b, err := Append([]byte("kept"), "put", Field{"value", value}); !errors.Is(err, ErrMalformed) || string(b) != "kept" {
			t.Errorf("the value %q gives %q and %v", value, b, err)
		}
	}
	longest := strings.Repeat("x", MaxRequest-len("cmd=put value=\n"))
	if b, err := Append(nil, "put", Field{"value", longest}); err != nil || len(b) != MaxRequest {
		t.Errorf("the longest request has %d bytes, and gives %v", len(b), err)
	}
	if _, err := Append(nil, "put", Field{"value", longest + "x"}); !errors.Is(err, ErrTooLong) {
		t.Errorf("a longer request gives %v", err)
	}
	if _, err := Parse([]byte("cmd=" + strings.Repeat("x", MaxLine) + "\n")); !errors.Is(err, ErrTooLong) {
		t.Errorf("a long reply gives %v", err)
	}
}

func TestNoAllocation(t *testing.T) {
	buf := make([]byte, 0, MaxRequest)
	allocations := testing.AllocsPerRun(10, func() {
		line, _ := Append(buf, "set", Field{"size", "32"})
		m, _ := Parse(line)
		if size, ok := m.Int("size"); !ok || size != 32 || m.Failed() {
			t.Fatalf("the size in %v is %d", m, size)
		}
	})
	if allocations > 0 {
		t.Errorf("%v allocations", allocations)
	}
}

func FuzzMessage(f *testing.F) {
	f.Add([]byte("cmd=get_result rc=0 value=x\n"), "value", "x")
	f.Fuzz(func(t *testing.T, line []byte, name, value string) {
		if m, err := Parse(line); err == nil && strings.ContainsAny(string(m.Value(name)), " \n") {
			t.Fatalf("%q in %v is more than a word", name, m)
		}
		written, err := Append(nil, "put", Field{name, value})
		if err != nil || name == "cmd" {
			return
		}
		if m, err := Parse(written); err != nil || !m.Is("put") || string(m.Value(name)) != value {
			t.Fatalf("%q is read as %v, with the error %v", written, m, err)
		}
	})
}
