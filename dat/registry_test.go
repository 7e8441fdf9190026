//go:build linux

package dat_test

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/darter-rdma/darter/dat"
	"github.com/darter-rdma/darter/internal/rig"
	"github.com/darter-rdma/darter/provider/shm"
	"github.com/darter-rdma/darter/verbs"
)

const registryFile = `local u2.0 nonthreadsafe default libdarter-dat.so darter.1.0 "roce ucm 127.0.0.1" ""
faulty u2.0 nonthreadsafe default libdarter-dat.so darter.1.0 "pigeon" ""
theirs u2.0 nonthreadsafe default libdaplofa.so.2 dapl.2.0 "ib0 0" ""
either u2.0 nonthreadsafe default libdaplofa.so.2 dapl.2.0 "ib0 0" ""
either u2.0 threadsafe default libdarter-dat.so darter.1.0 "shm scm" ""
older u1.2 nonthreadsafe default libdarter-dat.so darter.1.0 "shm" ""
newer u2.1 nonthreadsafe default libnew.so new.1.0 "" ""
lacking u2.0 nonthreadsafe default libdarter-dat.so darter.1.0 "iwarp ucm" ""
`

func loadRegistry(t *testing.T, options dat.RegistryOptions) *dat.Registry {
	options.Path = filepath.Join(t.TempDir(), "dat.conf")
	rig.Check(t, os.WriteFile(options.Path, []byte(registryFile), 0o600))
	registry, err := dat.NewRegistry(options)
	rig.Check(t, err)
	return registry
}

func openSharedMemory() (*verbs.Device, error) { return shm.Open(shm.Options{}) }

func expectRegistryError(t *testing.T, err error, code dat.Code, subtype dat.Subtype, says string) {
	t.Helper()
	if e, ok := errors.AsType[*dat.Error](err); !ok || e.Code != code || e.Subtype != subtype || !strings.Contains(e.Reason, says) {
		t.Errorf("the error is %#v, want %q with subtype %d and %q", err, code, subtype, says)
	}
}

func TestRegistryOpensItsEntries(t *testing.T) {
	var asked []string
	registry := loadRegistry(t, dat.RegistryOptions{Adapters: []string{"mlx5_0"}, OpenAdapter: func(name string) (*verbs.Device, error) {
		asked = append(asked, name)
		return openSharedMemory()
	}})
	for name, want := range map[string]string{
		"local": "roce ucm", "either": "shm scm", "darter-shm": "shm cma", "darter-iwarp": "iwarp cma", "darter-mlx5_0": "shm cma",
	} {
		ia, err := registry.Open(name)
		rig.Check(t, err)
		attrs, err := ia.Query()
		rig.Check(t, err, ia.Close())
		if got := fmt.Sprint(attrs.Transport, " ", attrs.Method); got != want || attrs.Name != name {
			t.Errorf("%s opened as %s, on %s", name, attrs.Name, got)
		}
	}
	if !slices.Equal(asked, []string{"mlx5_0"}) {
		t.Errorf("the adapters %q were opened", asked)
	}
	entries, problems := registry.Entries(), registry.Problems()
	if len(entries) != 9 || entries[1] != (dat.Entry{Name: "theirs", Line: 3, Params: "ib0 0", Foreign: "libdaplofa.so.2"}) || len(problems) != 1 {
		t.Errorf("the entries are %+v, and the problems %v", entries, problems)
	}
}

func TestRegistrySaysWhyNot(t *testing.T) {
	registry := loadRegistry(t, dat.RegistryOptions{Adapters: []string{"mlx5_0"}})
	rig.Check(t, registry.Add("exhausted", dat.Provider{Open: func() (*verbs.Device, error) { return nil, syscall.EMFILE }}))
	for _, c := range []struct {
		name    string
		code    dat.Code
		subtype dat.Subtype
		says    string
	}{
		{"unheard-of", dat.ErrProviderNotFound, dat.SubNameNotRegistered, "no entry"},
		{"faulty", dat.ErrProviderNotFound, dat.SubNameNotRegistered, `dat.conf:2: ia_params is "pigeon"`},
		{"older", dat.ErrProviderNotFound, dat.SubMajorNotFound, "DAT 1.2"},
		{"newer", dat.ErrProviderNotFound, dat.SubMinorNotFound, "DAT 2.1"},
		{"theirs", dat.ErrProviderNotFound, dat.NoSubtype, "libdaplofa.so.2"},
		{"darter-mlx5_0", dat.ErrProviderNotFound, dat.NoSubtype, "OpenAdapter"},
		{"lacking", dat.ErrModelNotSupported, dat.NoSubtype, "ucm"},
		{"exhausted", dat.ErrInsufficientResources, dat.SubResourceDevice, "too many"},
	} {
		_, err := registry.Open(c.name)
		expectRegistryError(t, err, c.code, c.subtype, c.says)
	}
	rig.Check(t, registry.Remove("lacking"), registry.Remove("exhausted")) // a failure holds nothing

	_, err := dat.NewRegistry(dat.RegistryOptions{Path: filepath.Join(t.TempDir(), "absent")})
	rig.Is(t, err, fs.ErrNotExist)
}

func TestProvidersComeAndGo(t *testing.T) {
	registry, provider := loadRegistry(t, dat.RegistryOptions{}), dat.Provider{Open: openSharedMemory}
	rig.Is(t, registry.Add("", provider), dat.ErrInvalidParameter)
	rig.Is(t, registry.Add(strings.Repeat("n", 256), provider), dat.ErrInvalidParameter)
	rig.Is(t, registry.Add("empty", dat.Provider{}), dat.ErrInvalidParameter)
	rig.Is(t, registry.Add("either", provider), dat.ErrProviderAlreadyRegistered)
	rig.Check(t, registry.Remove("either"))
	expectRegistryError(t, registry.Remove("either"), dat.ErrProviderNotFound, dat.SubNameNotRegistered, "removed")
	rig.Check(t, registry.Add("either", provider))

	first, err := registry.Open("either")
	rig.Check(t, err)
	second, err := registry.Open("either")
	rig.Check(t, err, first.Abort())
	rig.Is(t, first.Close(), dat.ErrInvalidHandle)
	rig.Is(t, registry.Remove("either"), dat.ErrProviderInUse)
	rig.Check(t, second.Close(), registry.Remove("either"))
}

func TestRemovalRacesOpening(t *testing.T) {
	var registry dat.Registry
	for range 50 {
		rig.Check(t, registry.Add("raced", dat.Provider{Open: openSharedMemory}))
		var removing sync.WaitGroup
		var refusal error
		removing.Go(func() { refusal = registry.Remove("raced") })
		ia, err := registry.Open("raced")
		removing.Wait()
		if refusal == nil {
			rig.Is(t, err, dat.ErrProviderNotFound)
		} else {
			rig.Check(t, err, ia.Close(), registry.Remove("raced"))
		}
	}
}
