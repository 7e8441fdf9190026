package run

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/darter-rdma/darter/internal/rig"
)

func TestPreload(t *testing.T) {
	plain, spaced, lacking := install(t, t.TempDir(), verbsLibrary), install(t, filepath.Join(t.TempDir(), "a b"), verbsLibrary), t.TempDir()
	ours := filepath.Join(plain, verbsLibrary)
	for _, c := range []struct{ before, folder, transport, want string }{
		{"", plain, "any", ours},
		{" a.so  /b.so:", plain, "shm", "a.so:/b.so:" + ours},
		{"/outer/libdarter-verbs.so:a.so", plain, "roce", "a.so:" + ours},
		{"libdarter-verbs.so", spaced, "any", "libdarter-verbs.so"},
		{"a.so:/outer/libdarter-verbs.so", plain, "ibverbs", "a.so"},
		{"/outer/libdarter-verbs.so", plain, "ibverbs", ""},
		{"a.so", lacking, "any", "a.so"},
	} {
		t.Setenv(preloadVariable, c.before)
		var warned string
		rig.Check(t, preload(c.folder, c.transport, func(line string) { warned += line }))
		got, set := os.LookupEnv(preloadVariable)
		if got != c.want || set != (c.want != "") || strings.Contains(warned, "libibverbs-dev") != (c.folder == lacking) {
			t.Errorf("%+v: got %q, and the warning %q", c, got, warned)
		}
	}
}
