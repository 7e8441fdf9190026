//go:build linux

package filecopy

import (
	"fmt"
	"io"
	"io/fs"
	"os"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/darter-rdma/darter/internal/rig"
)

func TestOddTreeArrivesIdentical(t *testing.T) {
	withEachDraft(t, func(t *testing.T, open opener) {
		from, to := oddTree(t), t.TempDir()+"/made/for/it"
		unlockAtEnd(t, to)
		for _, replace := range []bool{false, true} {
			rig.Check(t, copyLocally(t, scanAll(t, from), open(t, to, replace), nil))
			wantSame(t, from, to)
		}
	})
}

func TestDeepestTreeArrives(t *testing.T) {
	from, to := plant(t, strings.Repeat("d/", maxDepth)+"f=1", "d/e=2"), t.TempDir()
	rig.Check(t, copyLocally(t, scanAll(t, from), destination(t, to, false), nil))
	wantSame(t, from, to)
}

func TestSetuidAndSetgidAreDropped(t *testing.T) {
	from, to := plant(t, "d/f=1"), t.TempDir()
	for _, name := range []string{"/d", "/d/f"} {
		rig.Check(t, os.Chmod(from+name, 0o755|fs.ModeSetuid|fs.ModeSetgid))
	}
	rig.Check(t, copyLocally(t, scanAll(t, from), destination(t, to, false), nil))
	for _, name := range []string{"/d", "/d/f"} {
		rig.Check(t, os.Chmod(from+name, 0o755))
	}
	wantSame(t, from, to)
}

func TestFoldersAreMerged(t *testing.T) {
	from, to := plant(t, "d/new=1"), plant(t, "d/old=2")
	rig.Check(t, os.Chmod(to+"/d", 0o700))
	rig.Check(t, copyLocally(t, scanAll(t, from), destination(t, to, false), nil))
	wantItems(t, to, "d/", "d/new=1", "d/old=2")
	if info, err := os.Stat(to + "/d"); err != nil || info.Mode().Perm() != 0o700 {
		t.Errorf("the folder that was there has become %v, %v", info.Mode(), err)
	}
}

func TestLockedFoldersAreReplaced(t *testing.T) {
	runtime.LockOSThread() // for good, since the thread gives up root's rights
	rig.Check(t, unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &new([2]unix.CapUserData)[0]))
	for _, mode := range []fs.FileMode{0, 0o100, 0o400} {
		to := t.TempDir()
		copyLocked := func(item string) error {
			source := scanAll(t, plant(t, item))
			source.manifest.entries[0].mode, source.manifest.entries[1].mode = mode, mode
			return copyLocally(t, source, destination(t, to, true), nil)
		}
		rig.Check(t, copyLocked("d/e/f=old"), copyLocked("d/e/f=new"))
		rig.Is(t, copyLocked("d/e/f/"), ErrExists, `"d/e/f"`)
		for _, path := range []string{to + "/d", to + "/d/e"} {
			info, err := os.Stat(path)
			rig.Check(t, err, os.Chmod(path, 0o700))
			if info.Mode().Perm() != mode {
				t.Errorf("%s is %v, want %v", path, info.Mode(), mode)
			}
		}
		wantItems(t, to, "d/", "d/e/", "d/e/f=new")
	}
}

// Each obstacle is there from the start, or appears once the receiver has looked.
func TestObstacles(t *testing.T) {
	withEachDraft(t, func(t *testing.T, open opener) {
		for _, c := range []struct {
			sent, obstacle string
			replaceable    bool
		}{
			{"d/x=new", "x=old", true},
			{"d/x=new", "x->../../outside/f", true},
			{"d/x=new", "x->../../outside/missing", true},
			{"d/x=new", "x/", false},
			{"d/x->y", "x=old", true},
			{"d/x->y", "x/", false},
			{"d/x/f=new", "x=old", false},
			{"d/x/f=new", "x->../../outside", false},
			{"d/x/f=new", "x->..", false},
		} {
			for variant := range 4 {
				replace, late := variant&1 != 0, variant&2 != 0
				t.Run(fmt.Sprintf("%v replace=%t late=%t", c, replace, late), func(t *testing.T) {
					world, source := plant(t, "outside/f=safe", "to/d/"), scanAll(t, plant(t, c.sent))
					place := func(*tape) { rig.Check(t, os.Rename(plant(t, c.obstacle)+"/x", world+"/to/d/x")) }
					meddle := place
					if !late {
						place(nil)
						meddle = func(*tape) {
							if !replace || !c.replaceable {
								t.Error("the transfer was admitted")
							}
						}
					}
					err := copyLocally(t, source, open(t, world+"/to", replace), meddle)
					want := "d/" + c.obstacle
					if replace && c.replaceable {
						rig.Check(t, err)
						want = c.sent
					} else {
						rig.Is(t, err, ErrExists, `"d/x"`)
					}
					wantItems(t, world, "outside/", "outside/f=safe", "to/", "to/d/", "to/"+want)
				})
			}
		}
	})
}

func TestFolderSwappedForALink(t *testing.T) {
	for _, target := range []string{"../outside", "other"} {
		world, source := plant(t, "outside/", "to/other/"), scanAll(t, plant(t, "d/f=1"))
		_, err := destination(t, world+"/to", true).store(t.Context(), &source.manifest, record(t, source), func(int) {
			rig.Check(t, os.Rename(world+"/to/d", world+"/to/moved"), os.Symlink(target, world+"/to/d"))
		})
		if err == nil {
			t.Errorf("a link to %s went unnoticed", target)
		}
		wantItems(t, world, "outside/", "to/", "to/d->"+target, "to/moved/", "to/other/")
	}
}

func TestFailureLeavesNothing(t *testing.T) {
	withEachDraft(t, func(t *testing.T, open opener) {
		source := scanAll(t, plant(t, "a/b/whole=1", "a/c/broken="+string(rig.Pattern(1, 5000)), "old=new"))
		for want, meddle := range map[error]func(*tape){
			ErrChecksum:         func(contents *tape) { contents.Bytes()[3000] ^= 1 },
			io.ErrUnexpectedEOF: func(contents *tape) { contents.Truncate(3000) },
		} {
			to := plant(t, "old=old")
			rig.Is(t, copyLocally(t, source, open(t, to, true), meddle), want)
			wantItems(t, to, "old=old")
		}
	})
}

func TestRenameInTwoStepsReplacesNothing(t *testing.T) {
	for _, rename := range []func(*folder, string, string) error{renameInSteps, renameIfFree} {
		dir := plant(t, "draft=new", "taken=old")
		in := destination(t, dir, false).base
		rig.Is(t, rename(in, "draft", "taken"), os.ErrExist)
		rig.Check(t, rename(in, "draft", "free"))
		wantItems(t, dir, "free=new", "taken=old")
	}
}

func TestFileIsNamelessUntilWhole(t *testing.T) {
	withEachDraft(t, func(t *testing.T, open opener) {
		to, source := t.TempDir(), scanAll(t, plant(t, "f="+string(rig.Pattern(1, 5000))))
		named, err := open(t, to, false).store(t.Context(), &source.manifest, record(t, source), func(int) {
			for _, item := range list(t, to, true) {
				if !strings.HasPrefix(item, "-rw------- ") || !strings.Contains(item, " .darter-") {
					t.Errorf("the folder holds %.80q", item)
				}
			}
		})
		if named != 1 || err != nil {
			t.Errorf("named %d files, %v", named, err)
		}
	})
}

func TestBatchesFitIntoFewDescriptors(t *testing.T) {
	rig.Declare(t, "limited", func(*rig.Pipe) {
		var items []string
		for i := range 200 {
			items = append(items, fmt.Sprintf("d%d/f%d=%[2]d", i%7, i))
		}
		from := plant(t, items...)
		rig.Check(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Cur: 64, Max: 64}))
		withEachDraft(t, func(t *testing.T, open opener) {
			to := t.TempDir()
			rig.Check(t, copyLocally(t, scanAll(t, from), open(t, to, false), nil))
			wantSame(t, from, to)

			// A failure in the background stops the transfer, and keeps the batches before it.
			to = t.TempDir()
			rig.Is(t, copyLocally(t, scanAll(t, from), open(t, to, false), func(*tape) {
				rig.Check(t, os.Rename(plant(t, "d1/f1=old")+"/d1", to+"/d1"))
			}), ErrExists, "d1/f1")
			wantSame(t, from+"/d0", to+"/d0")
			wantItems(t, to+"/d1", "f1=old")
			if left, err := os.ReadDir(to); len(left) != 2 {
				t.Errorf("left %v, %v", left, err)
			}
		})
	}).Start().Wait()
}

func TestUnusableDestination(t *testing.T) {
	file := plant(t, "f=1") + "/f"
	for _, path := range []string{file, file + "/below"} {
		if _, err := OpenDestination(path, false); err == nil || !strings.Contains(err.Error(), "not a directory") {
			t.Errorf("%s: %v", path, err)
		}
	}
}
