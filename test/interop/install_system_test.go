//go:build interop

package interop

import (
	"bufio"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/darter-rdma/darter/internal/rig"
)

// A spareSystem is this host's under an overlay in memory, without the checkout, and with only loopback.
// It takes root, so that its packages and its users are real.
type spareSystem struct {
	t      *testing.T
	holder string // the ID of the process whose namespaces these are
	folder string // there
}

const mountSpareSystem = `
mount --make-rprivate /
mount -t tmpfs none "$1"
cd "$1"
mkdir -m 755 changes work root
mount -t overlay -o lowerdir=/,upperdir=changes,workdir=work none root
for folder in "$2" /run /tmp; do mount -t tmpfs none "root$folder"; done
for folder in /dev /proc /sys; do mount --bind $folder root$folder; done
rm -f root/var/lib/man-db/auto-update # indexing every page is slow
ip link set lo up
echo ready
exec cat
`

func newSpareSystem(t *testing.T) *spareSystem {
	if os.Geteuid() != 0 {
		t.Skip("this test lacks root's right to mount an overlay of /")
	}
	needTools(t, "nsenter", "chroot", "ip")
	checkout, err := filepath.Abs("../..")
	rig.Check(t, err)
	folder := t.TempDir()
	holder := exec.Command("sh", "-ec", mountSpareSystem, "-", folder, checkout)
	holder.Stderr, holder.SysProcAttr = os.Stderr, &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNS | syscall.CLONE_NEWNET}
	hold, err := holder.StdinPipe()
	rig.Check(t, err)
	said, err := holder.StdoutPipe()
	rig.Check(t, err, holder.Start())
	t.Cleanup(func() { rig.Check(t, hold.Close(), holder.Wait()) })
	_, err = bufio.NewReader(said).ReadString('\n')
	rig.Check(t, err)
	return &spareSystem{t, fmt.Sprint(holder.Process.Pid), folder}
}

// reach returns this process's path to a folder of the holder's.
func (s *spareSystem) reach(name string) string {
	return filepath.Join("/proc", s.holder, "root", s.folder, name)
}

// bring copies a folder to the system's /tmp.
func (s *spareSystem) bring(from, name string) {
	rig.Check(s.t, os.CopyFS(filepath.Join(s.reach("root"), "tmp", name), os.DirFS(from)))
}

func (s *spareSystem) asRoot(script string) string     { s.t.Helper(); return s.run(0, script) }
func (s *spareSystem) asStranger(script string) string { s.t.Helper(); return s.run(stranger, script) }

// run runs a script in /tmp, which must succeed, and returns all that it has said.
func (s *spareSystem) run(user int, script string) string {
	s.t.Helper()
	cmd := exec.Command("timeout", fmt.Sprint(5*patience.Seconds()), "nsenter", "--target", s.holder, "--mount", "--net",
		"chroot", fmt.Sprintf("--userspec=%d:%[1]d", user), filepath.Join(s.folder, "root"), "bash", "-o", "pipefail", "-ec", "cd /tmp\n"+script)
	cmd.Env = []string{"PATH=/usr/sbin:/usr/bin:/sbin:/bin", "HOME=/tmp", "LANG=C.UTF-8"}
	return outputOf(s.t, cmd)
}

// changes returns the paths that are new, and the host's files that have been changed or removed. It
// leaves out /var and /root, where the tools keep their own records, unless a name is Darter's.
func (s *spareSystem) changes() (added, touched []string) {
	rig.Check(s.t, fs.WalkDir(os.DirFS(s.reach("changes")), ".", func(name string, entry fs.DirEntry, err error) error {
		top, _, _ := strings.Cut(name, "/")
		switch _, absent := os.Lstat("/" + name); {
		case err != nil, (top == "var" || top == "root") && !strings.Contains(name, "darter"):
		case absent != nil:
			added = append(added, "/"+name)
		case !entry.IsDir():
			touched = append(touched, "/"+name)
		}
		return err
	}))
	return added, touched
}
