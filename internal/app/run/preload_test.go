package run

import (
	"os"
	"testing"

	"github.com/darter-rdma/darter/internal/rig"
)

func TestPreload(t *testing.T) {
	t.Setenv(sanitizerVariable, "")
	for _, c := range []struct{ before, folder, transport, want string }{
		{"", "/lib", "any", "/lib/libdarter-verbs.so"},
		{" a.so  /b.so:", "/lib", "shm", "a.so:/b.so:/lib/libdarter-verbs.so"},
		{"/outer/libdarter-verbs.so:a.so", "/lib", "roce", "a.so:/lib/libdarter-verbs.so"},
		{"libdarter-verbs.so", "/my lib", "any", "libdarter-verbs.so"},
		{"a.so:/outer/libdarter-verbs.so", "/lib", "ibverbs", "a.so"},
		{"/outer/libdarter-verbs.so", "/lib", "ibverbs", ""},
	} {
		t.Setenv(preloadVariable, c.before)
		rig.Check(t, preload(c.folder, c.transport))
		if got, set := os.LookupEnv(preloadVariable); got != c.want || set != (c.want != "") {
			t.Errorf("%+v: got %q", c, got)
		}
	}
}
