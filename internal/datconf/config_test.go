package datconf

import (
	"path/filepath"
	"strings"
	"testing"
)

func environment(pairs ...string) func(string) string {
	return func(name string) string {
		for i := 0; i < len(pairs); i += 2 {
			if pairs[i] == name {
				return pairs[i+1]
			}
		}
		return ""
	}
}

// A lookup is a question to a Config, and the ia_params or the part of an error that it should get.
type lookup struct {
	name          string
	api           Version
	params, fails string
}

func expect(t *testing.T, c Config, lookups []lookup) {
	t.Helper()
	for _, l := range lookups {
		found, err := c.Lookup(l.name, l.api)
		var params []string
		for _, e := range found {
			params = append(params, e.IAParams)
		}
		if strings.Join(params, ", ") != l.params || err != nil && (l.fails == "" || !strings.Contains(err.Error(), l.fails)) {
			t.Errorf("%+v: got %q, %v", l, params, err)
		}
	}
}

func TestBuiltInEntriesYieldOnlyToTheirOwnName(t *testing.T) {
	expect(t, parse(`
darter-iwarp u2.0 nonthreadsafe default libdarter-dat.so darter.1.0 "iwarp 127.0.0.1" ""
darter-roce u2.0 nonthreadsafe default libdarter-dat.so darter.1.0 "roce 127.0.0.256" ""
darter-rxe1 u2.0 nonthreadsafe nondefault libdarter-dat.so darter.1.0 "" ""
darter-shm k2.0 nonthreadsafe default libdarter-dat.so darter.1.0 "" ""
twice u2.0 nonthreadsafe default liba.so a.1.0 "first" ""
twice u2.0 nonthreadsafe default libb.so b.1.0 "second" ""
`).Config([]string{"rxe0", "rxe1"}), []lookup{
		{"darter-shm", V20, "shm", ""},
		{"darter-shm", V12, "shm", ""},
		{"darter-iwarp", V20, "iwarp 127.0.0.1", ""},
		{"darter-iwarp", V12, "iwarp", ""},
		{"darter-roce", V20, "", "dat.conf:3: "},
		{"darter-roce", V12, "", "dat.conf:3: "},
		{"darter-rxe0", V20, "ibverbs rxe0", ""},
		{"darter-rxe1", V20, "", "is for DAT 1.2, not 2.0"},
		{"twice", V20, "first, second", ""},
		{"ofa-v2-ib0", V20, "", "no entry is named"},
	})
}

func TestOverride(t *testing.T) {
	expect(t, Load(environment(OverrideVariable, "testdata/dat.conf"), nil), []lookup{
		{"fast", V20, "shm", ""}, {"fast", V12, "roce ucm 127.0.0.1", ""}, {"ofa-v2-ib1", V20, "ib1 0", ""}, {"darter-roce", V20, "roce", ""},
	})
	for _, path := range []string{filepath.Join(t.TempDir(), "absent"), t.TempDir()} {
		expect(t, Load(environment(OverrideVariable, path), nil), []lookup{{"fast", V20, "", "unset DAT_OVERRIDE"}, {"darter-shm", V20, "shm", ""}})
	}
}

func TestRunGivesEveryNameToDarter(t *testing.T) {
	under := func(transport, override string) Config {
		return Load(environment(RunVariable, transport, OverrideVariable, override,
			StandInVariable, "/proc/0/fd/0", DisplacedVariable, "testdata/dat.conf"), nil)
	}
	expect(t, under(AnyTransport, "/proc/0/fd/0"), []lookup{
		{"fast", V20, "shm", ""}, {"darter-roce", V12, "roce", ""},
		{"ofa-v2-ib1", V20, "iwarp", ""}, {"ofa-v2-ib0", V20, "iwarp", ""}, {"OpenIB-cma", V12, "iwarp", ""},
		{"darter-typo", V20, "", "no entry is named"},
	})
	expect(t, under("roce", "/proc/0/fd/0"), []lookup{
		{"fast", V12, "roce ucm 127.0.0.1", ""}, {"ofa-v2-ib1", V20, "roce", ""}, {"darter-roce", V20, "roce", ""},
		{"darter-shm", V20, "", "darter run has left out"},
	})
	// A wrapper script has named a file of its own.
	expect(t, under(AnyTransport, "absent"), []lookup{{"fast", V20, "", "absent: "}})
}
