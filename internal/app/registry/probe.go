package registry

import (
	"bytes"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/darter-rdma/darter/dat"
	"github.com/darter-rdma/darter/internal/datconf"
	"github.com/darter-rdma/darter/internal/hostaddr"
)

// A prober finds out what keeps entries from opening. It never loads a library that a file names,
// since that would run its code.
type prober struct {
	loaderCache []byte
	opened      map[string]error // by ia_params
}

func newProber() *prober {
	cache, _ := os.ReadFile("/etc/ld.so.cache") // a loader does without it too
	return &prober{cache, make(map[string]error)}
}

// library returns an error, with its cure, unless the loader would find an entry's provider.
func (p *prober) library(e datconf.Entry) error {
	switch {
	case e.Line == 0: // Darter's libraries find their own
		return nil
	case strings.Contains(e.Library, "/"):
		if !isFile(e.Library) {
			return fmt.Errorf("the library %q is missing; install it, or correct the path", e.Library)
		}
		return nil
	}
	folders := slices.Concat(filepath.SplitList(os.Getenv("LD_LIBRARY_PATH")), []string{"/lib", "/usr/lib", "/lib64", "/usr/lib64"})
	multiarch, _ := filepath.Glob("/usr/lib/*-linux-*") // the pattern is valid
	if bytes.Contains(p.loaderCache, []byte("/"+e.Library+"\x00")) ||
		slices.ContainsFunc(append(folders, multiarch...), func(folder string) bool { return isFile(filepath.Join(folder, e.Library)) }) {
		return nil
	}
	if e.IsDarter() {
		return fmt.Errorf("the library %q is not on the loader's path, so only Darter's own libdat2 finds it; give its full path", e.Library)
	}
	return fmt.Errorf("the library %q is not on the loader's path; install it, or give its full path", e.Library)
}

func isFile(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular()
}

// device opens one of Darter's entries, and looks for the device of another's.
func (p *prober) device(e datconf.Entry) error {
	if !e.IsDarter() {
		return foreignDevice(e)
	}
	err, tried := p.opened[e.IAParams]
	if !tried {
		err = tryOpening(e.IAParams)
		p.opened[e.IAParams] = err
	}
	return err
}

func tryOpening(iaParams string) error {
	// Most transports would notice only when a program listens.
	if params, _ := datconf.ParseParams(iaParams); params.Addr.IsValid() && !isLocal(params.Addr) {
		return fmt.Errorf("%v is not an address of this host; give one that ip address lists, or none", params.Addr)
	}
	ia, err := Open("probe", iaParams, 0)
	if err == nil {
		return ia.Close()
	}
	if e, ok := errors.AsType[*dat.Error](err); ok {
		return errors.New(strings.TrimPrefix(e.Reason, "probe: "))
	}
	return err
}

func isLocal(addr netip.Addr) bool {
	local, err := hostaddr.IsLocal(addr.Unmap())
	return local || err != nil
}

var (
	// OFED's providers take an adapter, except for that of rdma_cm. It takes an interface, or a host, which isn't looked up.
	takesAdapter  = regexp.MustCompile(`^libdaplo?[sum]cm\.so`)
	takesHost     = regexp.MustCompile(`^libdapl(ofa|cma)\.so`)
	interfaceName = regexp.MustCompile(`^(ib|eth|en[opsx]|bond)[0-9][0-9a-z.]*$`)
)

func foreignDevice(e datconf.Entry) error {
	library := filepath.Base(e.Library)
	name, _, _ := strings.Cut(strings.TrimSpace(e.IAParams), " ")
	switch {
	case takesAdapter.MatchString(library):
		if _, err := os.Stat(filepath.Join("/sys/class/infiniband", name)); err != nil {
			return fmt.Errorf("there is no adapter %q; name one that darter info lists", name)
		}
	case takesHost.MatchString(library) && interfaceName.MatchString(name):
		if _, err := net.InterfaceByName(name); err != nil {
			return fmt.Errorf("there is no interface %q; name one that ip link lists", name)
		}
	}
	return nil
}
