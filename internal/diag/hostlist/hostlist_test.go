package hostlist

import (
	"encoding/binary"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"unicode/utf16"
)

func wantHosts(t *testing.T, list, want string) {
	t.Helper()
	if got, err := Parse(list); err != nil || !slices.Equal(got, strings.Fields(want)) {
		t.Errorf("got %q and %v, want %s", got, err, want)
	}
}

func wantError(t *testing.T, list, want string) {
	t.Helper()
	if got, err := Parse(list); err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got %d hosts and %v, want an error with %q", len(got), err, want)
	}
}

func hostFile(t *testing.T, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "my hosts")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return "@" + path
}

func TestLists(t *testing.T) {
	for list, want := range map[string]string{
		"a,b , c\nd,":                 "a b c d",
		"node[08-10]":                 "node08 node09 node10",
		"n[9-11, 20]-ib.example.org":  "n9-ib.example.org n10-ib.example.org n11-ib.example.org n20-ib.example.org",
		"r[1-2]n[1,3]":                "r1n1 r1n3 r2n1 r2n3",
		"10.0.0.[1-2]:80":             "10.0.0.1:80 10.0.0.2:80",
		"127.0.0.1:[7001-7002]":       "127.0.0.1:7001 127.0.0.1:7002",
		"::1,[::1],[0::1]:7473":       "::1",
		"[fe80::1%eth0]:[1-2]":        "[fe80::1%eth0]:1 [fe80::1%eth0]:2",
		"Node1,node1:7473,node1:7474": "Node1 node1:7474",
		"fe80::1%eth0.100":            "fe80::1%eth0.100",
		"1a,gpu_1,host.":              "1a gpu_1 host.",
	} {
		t.Run(list, func(t *testing.T) { wantHosts(t, list, want) })
	}
}

func TestBadLists(t *testing.T) {
	for list, want := range map[string]string{
		", ,":                   "no hosts",
		"node[01-":              "] is missing",
		"node01]":               "neither",
		"node[]":                "isn't a number",
		"node[a-c]":             "isn't a number",
		"node[9-1]":             "backwards",
		"n[0-4000000000]":       "over 65536 hosts",
		"n[1-999]x[1-999]":      "over 65536 hosts",
		"a[1-40000],b[1-40000]": "over 65536 hosts",
		"node:0":                "port from 1",
		"node:http":             "port from 1",
		"http://node":           "port from 1",
		"10.0.0.256":            "neither",
		"node/path":             "neither",
		"-node":                 "neither",
		"no\x1bde":              `\x1b`,
		"\xff":                  "neither",
		"@":                     "name a host file",
		"@no-such-file":         "no-such-file",
	} {
		t.Run(list, func(t *testing.T) { wantError(t, list, want) })
	}
}

func TestHostFiles(t *testing.T) {
	wide, _ := binary.Append(nil, binary.LittleEndian, utf16.Encode([]rune("\ufeffa\r\nb\r\n")))
	for name, content := range map[string]string{
		"comments":           "# two hosts\n\n  a  # the first\n#c\nb",
		"Windows":            "\ufeffa\r\nb\r\n",
		"PowerShell":         string(wide),
		"carriage returns":   "a\rb\r",
		"Open MPI":           "a slots=4 max_slots=8\nroot@b\tslots = 2 max-slots=2\n",
		"MPICH":              "a:4\nb:128 ifhn=b-ib binding=user:0,1\n",
		"a line a core":      "a\na\nb\nb\nA\n",
		"counts":             "a 4\nb 4\n",
		"a list with counts": "root@a:4, root@b:4\n",
		"a list":             "a, b\n",
	} {
		t.Run(name, func(t *testing.T) { wantHosts(t, hostFile(t, content), "a b") })
	}
	wantHosts(t, "x,"+hostFile(t, "n[1-2]:4\nm[1, 2]\nn1:8000 slots=1\n[::1]:7000\n::2\n[::3]:8\n")+",y",
		"x n1 n2 m1 m2 n1:8000 [::1]:7000 ::2 [::3] y")
}

func TestBadHostFiles(t *testing.T) {
	for content, want := range map[string]string{
		"":                       "names no host",
		"# none\n":               "names no host",
		"a\nOur hosts\n":         "line 2",
		"a\r\nb slots=2 c\r\n":   "line 2",
		"a slots=2, b slots=2\n": "line 1",
		"rank 0=a slot=1\n":      "line 1",
		"a\nb\n@other\n":         "line 3",
		"\x7fELF\x02\x01\x00":    "line 1",
	} {
		wantError(t, hostFile(t, content), want)
	}
}

// Whatever is read as a host file gives names that read as themselves in a list.
func FuzzHostFile(f *testing.F) {
	for _, seed := range []string{"a slots=4\r\nu@b:2 # c\n", "r[1-2]n[01,03]:7000", "[fe80::1%eth0]:7473\n::1"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, content string) {
		var hosts set
		if hosts.addLines(strings.NewReader(content)) == nil {
			wantHosts(t, strings.Join(hosts.names, ","), strings.Join(hosts.names, " "))
		}
	})
}
