package datconf

import (
	"net/netip"
	"os"
	"slices"
	"strings"
	"testing"
	"unicode"
	"unicode/utf16"
)

const good = `good u2.0 nonthreadsafe default libdarter-dat.so darter.1.0 "shm" ""`

func sample(t testing.TB) string {
	content, err := os.ReadFile("testdata/dat.conf")
	if err != nil {
		t.Fatal(err)
	}
	return string(content)
}

func parse(text string) File { return Parse("dat.conf", []byte(text)) }

func TestSavedAnyWayReadsAlike(t *testing.T) {
	const ours = "/opt/darter/libdarter-dat.so"
	want := []Entry{
		{Line: 2, Name: "fast", API: V20, Default: true, Library: ours, Provider: "darter.1.0", IAParams: "shm"},
		{Line: 3, Name: "fast", API: V12, ThreadSafe: true, Default: true, Library: ours, Provider: "darter.1.0", IAParams: "roce ucm 127.0.0.1"},
		{Line: 5, Name: "ofa-v2-ib1", API: V20, Default: true, Library: "libdaplofa.so.2", Provider: "dapl.2.0", IAParams: "ib1 0"},
	}
	clean := sample(t)
	for name, c := range map[string]struct {
		text   string
		quirks int
	}{
		"clean":             {clean, 0},
		"CRLF":              {strings.ReplaceAll(clean, "\n", "\r\n"), 1},
		"CR":                {strings.ReplaceAll(clean, "\n", "\r"), 1},
		"mark":              {byteOrderMark + clean, 1},
		"marks after cat":   {strings.ReplaceAll(clean, "\nfast", "\n"+byteOrderMark+"fast"), 1},
		"tabs":              {strings.NewReplacer(" default ", "\tdefault\t \t", "\n", "\t\n\t").Replace(clean), 0},
		"comments":          {strings.ReplaceAll(clean, "\n", " # \"caf\xe9\n"), 0},
		"close comments":    {strings.ReplaceAll(clean, "\"\n", "\"#x\n"), 0},
		"no last newline":   {strings.TrimSuffix(clean, "\n"), 0},
		"optional quotes":   {strings.NewReplacer("fast", `"f\ast"`, `"shm"`, "shm").Replace(clean), 0},
		"quotes that touch": {strings.ReplaceAll(clean, `" ""`, `"""`), 0},
	} {
		if f := parse(c.text); !slices.Equal(f.Entries, want) || f.Problems != nil || len(f.Quirks) != c.quirks {
			t.Errorf("%s: %+v", name, f)
		}
	}
}

func TestBadLineSparesTheOthers(t *testing.T) {
	for _, c := range []struct{ old, bad, says string }{
		{` ""`, "", `the last "" is needed`},
		{good, "good", "1 of 8 fields"},
		{`"shm"`, "shm scm", "9 fields"},
		{`""`, `"\"`, "isn't closed"},
		{`"shm"`, `shm"`, "opens no field"},
		{`"shm"`, "“shm”", "typographic"},
		{" u2", "\u00a0u2", "typographic"},
		{`"shm" ""`, `\`, "doesn't continue"},
		{"good", "go\x1b[2Jod", `"go\x1b[2Jod" has a control character`},
		{"good", `""`, "0 bytes"},
		{"good", strings.Repeat("n", MaxName+1), "256 bytes"},
		{"libdarter", strings.Repeat("/", MaxField), "shorten it to 4095"},
		{"u2.0", "2.0", `API's version is "2.0"`},
		{"u2.0", "u2", "API's version"},
		{"u2.0", "u4294967296.0", "API's version"},
		{"u2.0", "u1.1", "doesn't serve DAT 1.1"},
		{"nonthreadsafe", "safe", "write threadsafe or nonthreadsafe"},
		{"default", "Default", "write default or nondefault"},
		{"libdarter-dat.so", `""`, "library is empty"},
		{"darter.1.0", "darter.1", "ID.MAJOR.MINOR"},
		{"darter.1.0", ".1.0", "ID.MAJOR.MINOR"},
		{"shm", "ib0 0", "one of shm, iwarp, roce, ibverbs"},
		{"shm", "", "transport"},
		{"shm", "iwarp eth0", `"eth0" in ia_params is neither`},
		{"shm", "iwarp 10.0.0.1:7471", "is neither"},
		{"shm", "ibverbs mlx5_0 1", "is neither"},
		{"shm", "roce scm ucm", "second method"},
		{"shm", "roce ::1 127.0.0.1", "second address"},
		{"shm", "roce 0.0.0.0", "no host's address"},
	} {
		f := parse(good + "\n" + strings.Replace(good, c.old, c.bad, 1) + "\n" + good)
		if len(f.Entries) != 2 || f.Entries[1].Line != 3 || len(f.Problems) != 1 {
			t.Fatalf("%q: %+v", c.bad, f)
		}
		if got := f.Problems[0].Error(); !strings.HasPrefix(got, "dat.conf:2: ") || !strings.Contains(got, c.says) {
			t.Errorf("%q: said %q, want line 2 and %q", c.bad, got, c.says)
		}
	}
}

func TestFileIsRefusedWhole(t *testing.T) {
	var little, big []byte
	for _, unit := range utf16.Encode([]rune(byteOrderMark + good)) {
		little, big = append(little, byte(unit), byte(unit>>8)), append(big, byte(unit>>8), byte(unit))
	}
	for text, says := range map[string]string{
		string(little): "UTF-16", string(big): "UTF-16", string(little[2:]): "UTF-16", string(big[2:]): "UTF-16",
		good + strings.Repeat(" ", MaxFile): "bytes", good + strings.Repeat("\n", MaxLines+1): "lines",
	} {
		if f := parse(text); f.Entries != nil || len(f.Problems) != 1 || f.Problems[0].Line != 0 || !strings.Contains(f.Problems[0].Cause, says) {
			t.Errorf("%.20q: %+v", text, f)
		}
	}
	if f := parse(strings.Repeat(good+"\n", MaxLines)); len(f.Entries) != MaxLines {
		t.Errorf("the longest file has %d entries, and the problems %v", len(f.Entries), f.Problems)
	}
}

func TestParams(t *testing.T) {
	loopback := netip.MustParseAddr("127.0.0.1")
	for text, want := range map[string]Params{
		"shm":                          {Transport: "shm", Method: "cma"},
		" iwarp\t127.0.0.1 ":           {Transport: "iwarp", Method: "cma", Addr: loopback},
		"roce ::ffff:127.0.0.1 ucm":    {Transport: "roce", Method: "ucm", Addr: loopback},
		"ibverbs scm":                  {Transport: "ibverbs", Method: "scm"},
		"ibverbs mlx5_0 scm 127.0.0.1": {Transport: "ibverbs", Adapter: "mlx5_0", Method: "scm", Addr: loopback},
	} {
		if got, err := ParseParams(text); got != want || err != nil {
			t.Errorf("%q: %+v, %v", text, got, err)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add(sample(f))
	f.Add(byteOrderMark + `"a \"b\\" k1.2 threadsafe nondefault "#" "x y.1.0" a#b\ "" #` + "\r\n\"")
	f.Add(strings.Replace(good, "shm", "ibverbs rxe0 ucm fe80::1%eth0", 1))
	f.Fuzz(func(t *testing.T, text string) {
		file := parse(text)
		for _, p := range slices.Concat(file.Problems, file.Quirks) {
			if p.Cause == "" || p.Cure == "" || strings.ContainsFunc(p.Error(), unicode.IsControl) {
				t.Fatalf("the problem %#v", p)
			}
		}
		for i := range file.Entries {
			file.Entries[i].Line = i + 1
		}
		if again := Parse("", Format(file.Entries)); !slices.Equal(again.Entries, file.Entries) || again.Problems != nil || again.Quirks != nil {
			t.Fatalf("%+v was written and read back as %+v", file.Entries, again)
		}
	})
}
