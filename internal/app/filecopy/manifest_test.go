//go:build linux

package filecopy

import (
	"bytes"
	"encoding/hex"
	"errors"
	"io"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/darter-rdma/darter/internal/rig"
)

// encode writes entries with no check.
func encode(entries ...entry) []byte {
	var wire bytes.Buffer
	_ = (&manifest{entries: entries}).send(&wire)
	return wire.Bytes()
}

var sampleEntries = []entry{
	{kind: kindFolder, name: "d", mode: keptMode, modified: time.Unix(1, 2)},
	{kind: kindFile, depth: 1, name: "f", mode: 0o640, size: 5 << 30, modified: time.Unix(-1, 0)},
	{kind: kindLink, depth: 1, name: "l", target: "../d", modified: time.Unix(0, 0)},
}

// A change to these bytes needs a new version.
func TestManifestFormat(t *testing.T) {
	want := strings.Join(strings.Fields(`
		02 00 03ff 0001 0000 0000000000000000 0000000000000001 00000002 64
		01 01 01a0 0001 0000 0000000140000000 ffffffffffffffff 00000000 66
		03 01 0000 0001 0004 0000000000000000 0000000000000000 00000000 6c 2e2e2f64
		00 00 0000 0000 0000 0000000000000000 0000000000000000 00000000`), "")
	wire := encode(sampleEntries...)
	if got := hex.EncodeToString(wire[:len(wire)-8]); got != want {
		t.Errorf("the manifest is\n%s, want\n%s", got, want)
	}
	m, err := readManifest(bytes.NewReader(wire))
	rig.Check(t, err)
	if want := (Totals{Files: 1, Folders: 1, Links: 1, Bytes: 5 << 30}); m.Totals != want || m.path(m.entries[2]) != "d/l" {
		t.Errorf("read %+v", m)
	}
}

func TestChecksumIsBothCRCs(t *testing.T) {
	var sum checksum
	_, _ = sum.Write([]byte("1234"))
	_, _ = sum.Write([]byte("56789"))
	if got := sum.bytes(); hex.EncodeToString(got[:]) != "e3069283"+"cbf43926" { // their usual check values
		t.Errorf("the checksum is %x", got)
	}
}

func TestBadManifests(t *testing.T) {
	file := func(depth uint8, name string) entry { return entry{kind: kindFile, depth: depth, name: name} }
	link := func(depth uint8, target string) entry {
		return entry{kind: kindLink, depth: depth, name: "l", target: target}
	}
	folder := entry{kind: kindFolder, name: "d"}
	var deep []entry
	for depth := range uint8(maxDepth + 2) {
		deep = append(deep, entry{kind: kindFolder, depth: depth, name: "d"})
	}
	for name, c := range map[string]struct {
		want    error
		entries []entry
	}{
		"dots":           {ErrUnsafePath, []entry{{kind: kindFolder, name: ".."}, file(1, "f")}},
		"climbing":       {ErrUnsafePath, []entry{folder, file(1, "../../f")}},
		"absolute":       {ErrUnsafePath, []entry{file(0, "/f")}},
		"absolute link":  {ErrUnsafePath, []entry{link(0, "/f")}},
		"climbing link":  {ErrUnsafePath, []entry{folder, link(1, "../../f")}},
		"winding link":   {ErrUnsafePath, []entry{folder, link(1, "other/../f")}},
		"through a link": {ErrProtocol, []entry{link(0, "d"), file(1, "f")}},
		"orphan":         {ErrProtocol, []entry{folder, file(2, "f")}},
		"dot":            {ErrProtocol, []entry{file(0, ".")}},
		"nameless":       {ErrProtocol, []entry{file(0, "")}},
		"NUL":            {ErrProtocol, []entry{file(0, "a\x00b")}},
		"twice":          {ErrProtocol, []entry{folder, file(1, "f"), file(0, "d")}},
		"unsorted":       {ErrProtocol, []entry{file(0, "b"), file(0, "a")}},
		"unknown kind":   {ErrProtocol, []entry{{kind: 9, name: "f"}}},
		"negative size":  {ErrProtocol, []entry{{kind: kindFile, name: "f", size: -1}}},
		"sized folder":   {ErrProtocol, []entry{{kind: kindFolder, name: "d", size: 1}}},
		"aimless link":   {ErrProtocol, []entry{link(0, "")}},
		"long name":      {ErrLimit, []entry{file(0, strings.Repeat("n", maxNameSize+1))}},
		"long target":    {ErrLimit, []entry{link(0, strings.Repeat("n", maxTargetSize+1))}},
		"deep":           {ErrLimit, deep},
		"overflow": {ErrLimit, []entry{
			{kind: kindFile, name: "a", size: 1}, {kind: kindFile, name: "b", size: math.MaxInt64},
		}},
	} {
		if _, err := readManifest(bytes.NewReader(encode(c.entries...))); !errors.Is(err, c.want) {
			t.Errorf("%s: the error is %v, want %q", name, err, c.want)
		}
	}
}

func TestSetuidIsRefused(t *testing.T) {
	_, err := readEntry(strings.NewReader("f"), header{Kind: kindFile, Mode: 0o4755, NameSize: 1})
	rig.Is(t, err, ErrProtocol)
}

func TestDamagedManifests(t *testing.T) {
	wire := encode(sampleEntries...)
	for i := range wire {
		if _, err := readManifest(bytes.NewReader(wire[:i])); !errors.Is(err, io.EOF) && !errors.Is(err, io.ErrUnexpectedEOF) {
			t.Errorf("cut to %d bytes: %v", i, err)
		}
		damaged := bytes.Clone(wire)
		damaged[i] ^= 4
		if _, err := readManifest(bytes.NewReader(damaged)); err == nil {
			t.Errorf("a change to byte %d went unnoticed", i)
		}
	}
}

// The kernel is the judge of where links lead.
func TestAdmittedLinksStayInside(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	steps, places := []string{"..", "..", ".", "d", "x", "y"}, []string{"", "d/", "d/d/"}
	var resolved int
	for range 100 {
		dir, err := filepath.EvalSymlinks(plant(t, "d/d/"))
		rig.Check(t, err)
		var links []string
		for depth, place := range places {
			for _, name := range []string{"x", "y"} {
				target := steps[random.IntN(len(steps))]
				for range random.IntN(3) {
					target += "/" + steps[random.IntN(len(steps))]
				}
				if staysInside(target, depth) {
					links = append(links, dir+"/"+place+name)
					rig.Check(t, os.Symlink(target, links[len(links)-1]))
				}
			}
		}
		for _, link := range links {
			if _, err := os.Stat(link); err != nil {
				continue // it dangles or loops
			}
			resolved++
			if end, err := filepath.EvalSymlinks(link); err != nil || !strings.HasPrefix(end+"/", dir+"/") {
				t.Fatalf("%s leads to %s, %v, among %q", link, end, err, list(t, dir, false))
			}
		}
	}
	if resolved < 50 {
		t.Errorf("only %d links led anywhere", resolved)
	}
}

func FuzzManifest(f *testing.F) {
	f.Add(encode())
	f.Add(encode(sampleEntries...))
	f.Add(encode(entry{kind: kindFile, name: "../f"}))
	f.Fuzz(func(t *testing.T, wire []byte) {
		// A true checksum lets the fuzzer get past it.
		body := wire[:max(0, len(wire)-8)]
		var sum checksum
		_, _ = sum.Write(body)
		sealed := sum.bytes()
		wire = append(bytes.Clone(body), sealed[:]...)

		m, err := readManifest(bytes.NewReader(wire))
		if err != nil {
			return
		}
		seen := make(map[string]bool)
		for _, e := range m.entries {
			path := m.path(e)
			if !filepath.IsLocal(path) || filepath.Clean(path) != path || seen[path] {
				t.Errorf("admitted %q", path)
			}
			if e.kind == kindLink && !filepath.IsLocal(filepath.Dir(path)+"/"+e.target) {
				t.Errorf("admitted a link from %q to %q", path, e.target)
			}
			seen[path] = true
		}
		if again := encode(m.entries...); !bytes.HasPrefix(wire, again) {
			t.Errorf("read %x, but wrote %x", wire, again)
		}
	})
}
