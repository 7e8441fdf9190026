package catalogue

import (
	"errors"
	"io/fs"
	"slices"
	"strings"
	"testing"
)

const (
	oldDLL = `C:\old\darter-nd.dll`
	newDLL = `C:\Program Files\Darter\darter-nd.dll`
)

// A fake is a catalogue in memory, which like Windows's refuses a provider that it has already.
type fake struct {
	entries []installation
	changes int
	failAt  int   // the change that fails, from 1
	refusal error // of every change
	lies    bool  // changes succeed, and change nothing
	absent  string
}

var (
	errInjected = errors.New("injected")

	tcp    = installation{protocol{provider: GUID{Data1: 1}, name: "TCP", family: familyIPv4, socketType: 1, number: 6}, "mswsock.dll"}
	vendor = installation{darterProtocol(version2, "A vendor's", GUID{Data1: 2}), `%SystemRoot%\vendor.dll`}
)

func newFake() (*fake, Catalogue) {
	f := &fake{entries: []installation{tcp, vendor}}
	return f, Catalogue{f}
}

func (f *fake) protocols() (all []protocol, _ error) {
	for _, e := range f.entries {
		all = append(all, e.protocol)
	}
	return all, nil
}

func (f *fake) index(provider GUID) int {
	return slices.IndexFunc(f.entries, func(e installation) bool { return e.provider == provider })
}

func (f *fake) path(provider GUID) (string, error) { return f.entries[f.index(provider)].dll, nil }

func (f *fake) change(possible bool, entries func() []installation) error {
	switch f.changes++; {
	case f.changes == f.failAt:
		return errInjected
	case f.refusal != nil, f.lies:
		return f.refusal
	case !possible:
		return errors.New("no recovery")
	}
	f.entries = entries()
	return nil
}

func (f *fake) install(p protocol, dll string) error {
	return f.change(f.index(p.provider) < 0, func() []installation { return append(f.entries, installation{p, dll}) })
}

func (f *fake) remove(provider GUID) error {
	i := f.index(provider)
	return f.change(i >= 0, func() []installation { return slices.Delete(f.entries, i, i+1) })
}

func (f *fake) checkDLL(path string) error {
	if path == f.absent {
		return fs.ErrNotExist
	}
	return nil
}

func wantChange(t *testing.T, want bool) func(bool, error) {
	return func(changed bool, err error) {
		t.Helper()
		if err != nil || changed != want {
			t.Fatalf("got a change %v and the error %v; want %v and none", changed, err, want)
		}
	}
}

func wantError(t *testing.T, text string) func(bool, error) {
	return func(_ bool, err error) {
		t.Helper()
		if err == nil || !strings.Contains(err.Error(), text) {
			t.Fatalf("got the error %v, want one with %q", err, text)
		}
	}
}

// wantListed checks that the vendor's entry is followed by Darter's two, or by nothing if dll is empty.
func wantListed(t *testing.T, c Catalogue, dll string) {
	t.Helper()
	want := []Entry{{Name: vendor.name, Version: 2, Provider: vendor.provider, DLL: vendor.dll}}
	if dll != "" {
		want = append(want,
			Entry{Name: "Darter NetworkDirect 2", Version: 2, Provider: darterProtocols[0].provider, DLL: dll, Darter: true},
			Entry{Name: "Darter NetworkDirect 1", Version: 1, Provider: darterProtocols[1].provider, DLL: dll, Darter: true})
	}
	got, err := c.List()
	slices.SortStableFunc(got, func(a, b Entry) int { return b.Version - a.Version })
	if err != nil || !slices.Equal(got, want) {
		t.Fatalf("listed %+v, %v\nwant %+v", got, err, want)
	}
}

func TestInstallMoveAndRemove(t *testing.T) {
	f, c := newFake()
	wantChange(t, false)(c.Remove())
	wantChange(t, true)(c.Install(oldDLL))
	wantChange(t, false)(c.Install(strings.ToUpper(oldDLL)))
	wantListed(t, c, oldDLL)
	wantChange(t, true)(c.Install(newDLL))
	wantListed(t, c, newDLL)

	f.absent = newDLL
	if entries, _ := c.List(); entries[0].Problem != "" || entries[1].Problem == "" {
		t.Errorf("with Darter's DLL gone, listed %+v", entries)
	}
	wantChange(t, true)(c.Remove())
	if !slices.Equal(f.entries, []installation{tcp, vendor}) {
		t.Errorf("left %+v", f.entries)
	}
}

func TestInstallRepairs(t *testing.T) {
	f, c := newFake()
	damaged := installation{darterProtocols[0], newDLL}
	damaged.socketType = 1
	f.entries = append(f.entries, damaged)
	if entries, _ := c.List(); len(entries) != 2 || entries[1].Problem == "" {
		t.Errorf("with a damaged entry, listed %+v", entries)
	}
	wantChange(t, true)(c.Install(newDLL))
	wantListed(t, c, newDLL)
}

func TestFailedInstallLosesNothing(t *testing.T) {
	for before, steps := range map[string]int{"": 2, oldDLL: 4} {
		for step := 1; step <= steps; step++ {
			f, c := newFake()
			if before != "" {
				wantChange(t, true)(c.Install(before))
			}
			f.failAt = f.changes + step
			wantError(t, errInjected.Error())(c.Install(newDLL))
			wantListed(t, c, before)
		}
	}
}

func TestFalseSuccessIsAnError(t *testing.T) {
	f, c := newFake()
	f.lies = true
	wantError(t, "catalogue lacks")(c.Install(oldDLL))
	f.lies = false
	wantChange(t, true)(c.Install(oldDLL))
	f.lies = true
	wantError(t, "catalogue lacks")(c.Install(newDLL))
	wantError(t, "still has")(c.Remove())
}

func TestLackOfRightsNamesTheCure(t *testing.T) {
	f, c := newFake()
	wantChange(t, true)(c.Install(oldDLL))
	f.refusal = fs.ErrPermission
	wantError(t, "as an administrator")(c.Install(newDLL))
	wantError(t, "as an administrator")(c.Remove())
	wantListed(t, c, oldDLL)
}

func TestUnusableDLLChangesNothing(t *testing.T) {
	f, c := newFake()
	f.absent = newDLL
	wantError(t, "does not exist")(c.Install(newDLL))
	wantError(t, "variable")(c.Install(`C:\100%\darter-nd.dll`))
	wantError(t, "259 characters")(c.Install(strings.Repeat("😀", 130)))
	if f.changes != 0 {
		t.Errorf("made %d changes", f.changes)
	}
	wantChange(t, true)(c.Install(strings.Repeat("é", 259)))
}

func TestWhichEntriesAreNetworkDirect(t *testing.T) {
	for name, c := range map[string]struct {
		edit func(*protocol)
		want int
	}{
		"IPv4":                {func(p *protocol) { p.family = familyIPv4 }, 2},
		"more services":       {func(p *protocol) { p.serviceFlags |= 0x20 }, 2},
		"version 1, unmarked": {func(p *protocol) { p.version, p.providerFlags = version1, hidden }, 1},
		"version 2, unmarked": {func(p *protocol) { p.providerFlags = hidden }, 0},
		"not hidden":          {func(p *protocol) { p.providerFlags = networkDirect }, 0},
		"a plain 2":           {func(p *protocol) { p.version = 2 }, 0},
		"a service short":     {func(p *protocol) { p.serviceFlags &^= connectData }, 0},
		"another family":      {func(p *protocol) { p.family = 1 }, 0},
		"a protocol":          {func(p *protocol) { p.number = 6 }, 0},
		"a range":             {func(p *protocol) { p.maxOffset = 1 }, 0},
	} {
		p := vendor.protocol
		if c.edit(&p); p.networkDirectVersion() != c.want {
			t.Errorf("%s: got version %d, want %d", name, p.networkDirectVersion(), c.want)
		}
	}
}

func TestGUIDsNeverChange(t *testing.T) {
	for i, want := range []string{"{6F1D8A52-93C7-4B0E-A41B-7E25D068C39F}", "{2BE04C79-51FA-4D36-8CD2-09B74AE3156D}"} {
		if got, _ := darterProtocols[i].provider.MarshalText(); string(got) != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
