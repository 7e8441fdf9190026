//go:build linux

package filecopy

import (
	"os"
	"strings"
	"testing"

	"github.com/darter-rdma/darter/internal/rig"
)

func TestNamesThatMayBeTheSame(t *testing.T) {
	for _, pair := range [][2]string{
		{"README", "readme"}, {"a", "a. ."}, {"e\u0301", "É"}, {"straße", "STRASSE"}, {"ı", "I"}, {"x²", "x2"}, {"❤", "❤\ufe0f"}, {"ab", "a\u200db"}, {"\xc9", "\xe9"},
	} {
		if foldLoosely(pair[0]) != foldLoosely(pair[1]) {
			t.Errorf("%q wouldn't be tried out", pair)
		}
	}
	if foldLoosely("é") == foldLoosely("e") || foldLoosely(".a") == foldLoosely("a") {
		t.Error("names that differ everywhere would be tried out")
	}
}

func TestFileSystemThatIgnoresCase(t *testing.T) {
	to := plant(t, "old=kept")
	for items, culprits := range map[string]string{
		"README=1 readme=2":                   `"readme" can't be stored by the receiver, on whose file system it would have the same name as "README"`,
		"OLD=1 old=2":                         `"OLD"`,
		"A/x=1 a/x=2":                         `"A"`,
		"new/deep/L=1 new/deep/l->elsewhere":  `"new/deep/l"`,
		"B.=0 Ba=0 b=1 b.=2 zebra/last=never": `same name as "B."`,
	} {
		for _, replace := range []bool{true, false} {
			d := destination(t, to, replace)
			d.spell = strings.ToLower
			rig.Is(t, copyLocally(t, scanAll(t, plant(t, strings.Fields(items)...)), d, nil), ErrForeign, culprits)
			wantItems(t, to, "old=kept")
		}
	}
}

func TestFileSystemWithShortNames(t *testing.T) {
	to := t.TempDir()
	d := destination(t, to, true)
	d.spell = strings.NewReplacer(aliased[1], aliased[0]).Replace
	rig.Is(t, copyLocally(t, scanAll(t, plant(t, "longfilename.txt=1", "longfi~1.txt=2")), d, nil), ErrForeign, `"longfi~1.txt"`, "short name")
	wantItems(t, to)
}

func TestLookalikesArriveWhereTheyDiffer(t *testing.T) {
	from, to := plant(t, "A/x=1", "a/X=2", "a/x=3", "a/x.=4", "longfi~1.txt=5"), t.TempDir()
	rig.Check(t, os.Chmod(from+"/a", 0o555))
	t.Cleanup(func() { rig.Check(t, os.Chmod(from+"/a", 0o755), os.Chmod(to+"/a", 0o755)) })
	for _, replace := range []bool{false, true} {
		rig.Check(t, copyLocally(t, scanAll(t, from), destination(t, to, replace), nil))
		wantSame(t, from, to)
	}
}
