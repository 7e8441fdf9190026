package run

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/darter-rdma/darter/internal/rig"
)

// shell returns the bytes of a dynamically linked program, and the path of its loader.
func shell(t testing.TB) (image []byte, loader string) {
	image, err := os.ReadFile("/bin/sh")
	rig.Check(t, err)
	parsed, err := elf.NewFile(bytes.NewReader(image))
	rig.Check(t, err)
	for _, p := range parsed.Progs {
		if p.Type == elf.PT_INTERP {
			path, err := io.ReadAll(p.Open())
			rig.Check(t, err)
			return image, strings.TrimRight(string(path), "\x00")
		}
	}
	t.Skip("this test lacks a /bin/sh that is dynamically linked")
	return nil, ""
}

// bare returns the header of a program with no loader.
func bare(t testing.TB, machine elf.Machine) []byte {
	header := elf.Header64{Type: uint16(elf.ET_DYN), Machine: uint16(machine), Version: 1}
	copy(header.Ident[:], elf.ELFMAG+"\x02\x01\x01") // 64 bits, little-endian, version 1
	image, err := binary.Append(nil, binary.LittleEndian, header)
	rig.Check(t, err)
	return image
}

func expectWarning(t *testing.T, program, want string) {
	t.Helper()
	if got := warning(program); !strings.HasPrefix(got, want) || (got == "") != (want == "") {
		t.Errorf("%s: the warning is %q, want %q", program, got, want)
	}
}

func TestWarningsOfLinkage(t *testing.T) {
	self, _ := describe("/proc/self/exe")
	dynamic, loader := shell(t)
	folder := t.TempDir()
	t.Chdir(folder)
	t.Setenv("PATH", folder)
	for name, content := range map[string]string{
		"dynamic": string(dynamic), "static": string(bare(t, self.processor.machine)), "foreign": string(bare(t, elf.EM_ALPHA)),
		"cut": string(dynamic[:40]), "empty": "",
		"sound": "#!./dynamic\n", "script": "#! \tstatic -x\n", "nested": "#!script", "found": "#!/usr/bin/env static \n",
		"loop": "#!loop\n", "blocking": "#!fifo\n",
	} {
		rig.Check(t, os.WriteFile(name, []byte(content), 0o700))
	}
	rig.Check(t, unix.Mkfifo("fifo", 0o700))
	for _, program := range []string{"dynamic", loader, "cut", "empty", "sound", "loop", "blocking", "absent"} {
		expectWarning(t, program, "")
	}
	expectWarning(t, "static", `"static" is statically linked`)
	expectWarning(t, "foreign", `"foreign" is for another processor`)
	expectWarning(t, "script", `"static", the interpreter of "script", is statically linked`)
	expectWarning(t, "nested", `"static", the interpreter of "nested", is statically linked`)
	expectWarning(t, "found", fmt.Sprintf(`%q, the interpreter of "found", is statically linked`, filepath.Join(folder, "static")))
}

// TestWarningsOfPrivilege marks files that are empty or only text, and runs none.
func TestWarningsOfPrivilege(t *testing.T) {
	const folderVariable = "DARTER_TEST_PROGRAMS"
	user := rig.Declare(t, "user", func(*rig.Pipe) {
		t.Chdir(os.Getenv(folderVariable))
		expectWarning(t, "uid", `"uid" is set-uid`)
		expectWarning(t, "gid", `"gid" is set-gid`)
		expectWarning(t, "capable", `"capable" has file capabilities`)
		expectWarning(t, "script", `"uid", the interpreter of "script", is set-uid`)
		expectWarning(t, "marked-script", "")
		expectWarning(t, "locking", "")
	})
	other := rig.OtherUser(t)
	folder, err := os.MkdirTemp("", "darter-run") // another user can't enter t.TempDir's parent
	rig.Check(t, err, os.Chmod(folder, 0o755))
	t.Cleanup(func() { rig.Check(t, os.RemoveAll(folder)) })
	t.Setenv(folderVariable, folder)
	var mount unix.Statfs_t
	rig.Check(t, unix.Statfs(folder, &mount))
	if confined, _ := unix.PrctlRetInt(unix.PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0); confined == 1 || mount.Flags&unix.ST_NOSUID != 0 {
		t.Skip("this test lacks a place where set-uid takes effect")
	}
	for _, f := range []struct {
		name, content string
		mode          uint32
	}{
		{"uid", "", 0o4711}, {"gid", "", 0o2755}, {"capable", "", 0o755}, {"locking", "", 0o2745},
		{"script", "#!uid\n", 0o755}, {"marked-script", "#!absent\n", 0o4755},
	} {
		path := filepath.Join(folder, f.name)
		rig.Check(t, os.WriteFile(path, []byte(f.content), 0o600), unix.Chmod(path, f.mode))
	}
	lockMemory, err := binary.Append(nil, binary.LittleEndian, [5]uint32{0x02000001, 1 << unix.CAP_IPC_LOCK}) // revision 2, effective
	rig.Check(t, err)
	if err := unix.Setxattr(filepath.Join(folder, "capable"), "security.capability", lockMemory, 0); err != nil {
		t.Skipf("this test lacks the right to set file capabilities: %v", err)
	}
	for _, own := range []string{"uid", "gid", "capable"} { // their owner gains nothing
		expectWarning(t, filepath.Join(folder, own), "")
	}
	user.Start(other).Wait()
}

func FuzzParseFirstLine(f *testing.F) {
	f.Add([]byte("#! /usr/bin/env  a b \nc"))
	f.Fuzz(func(t *testing.T, head []byte) {
		interpreter, argument := parseFirstLine(head)
		if strings.ContainsAny(interpreter, " \t\n\x00") || strings.ContainsAny(argument, "\n\x00") || interpreter == "" && argument != "" {
			t.Errorf("got %q and %q", interpreter, argument)
		}
	})
}
