package run

import (
	"bytes"
	"debug/elf"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// Linux reads so much of a script's first line, and follows so many scripts that are interpreters.
const (
	maxFirstLine = 256
	maxScripts   = 5
)

// An obstacle is what keeps Darter's libraries out of a program, and the cure. It is empty if none is known.
type obstacle string

const (
	ignored = ", so the loader won't give it Darter's libraries; run a plain copy of it, as cp makes"

	setUID       obstacle = "is set-uid" + ignored
	setGID       obstacle = "is set-gid" + ignored
	capabilities obstacle = "has file capabilities" + ignored
	static       obstacle = "is statically linked, so Darter's libraries can't be preloaded into it; link it dynamically"
	foreign      obstacle = "is for another processor or word size than Darter's libraries, so it can't load them; use a native build"
)

// warning says why a program will run without Darter's libraries, or is empty.
func warning(program string) string {
	path := program
	for range maxScripts {
		next := interpreterOf(path)
		if next == "" {
			break
		}
		path = next
	}
	found := privilegeOf(path)
	if found == "" {
		found = linkageOf(path)
	}
	switch {
	case found == "":
		return ""
	case path == program:
		return fmt.Sprintf("%q %s", program, found)
	}
	return fmt.Sprintf("%q, the interpreter of %q, %s", path, program, found)
}

// openRegular refuses what can't be a program, since opening a FIFO or a device may block or act.
func openRegular(path string) (*os.File, error) {
	if !isRegular(path) {
		return nil, ErrCannotRun
	}
	return os.Open(path)
}

// interpreterOf returns the program that will run a script, or "" for any other file.
func interpreterOf(path string) string {
	file, err := openRegular(path)
	if err != nil {
		return ""
	}
	defer func() { _ = file.Close() }()
	head, _ := io.ReadAll(io.LimitReader(file, maxFirstLine)) // exec will report an error
	interpreter, argument := parseFirstLine(head)
	if filepath.Base(interpreter) == "env" {
		if found, err := exec.LookPath(argument); err == nil {
			return found
		}
	}
	return interpreter
}

// parseFirstLine reads a #! line as Linux does, for which all that follows the interpreter is one argument.
func parseFirstLine(head []byte) (interpreter, argument string) {
	const blanks = " \t"
	head, isScript := bytes.CutPrefix(head, []byte("#!"))
	if !isScript {
		return "", ""
	}
	if end := bytes.IndexAny(head, "\n\x00"); end >= 0 {
		head = head[:end]
	}
	line := strings.Trim(string(head), blanks)
	if end := strings.IndexAny(line, blanks); end >= 0 {
		return line[:end], strings.TrimLeft(line[end:], blanks)
	}
	return line, ""
}

// privilegeOf finds what will make this process more than it is. Only then does the loader distrust the environment.
func privilegeOf(path string) obstacle {
	var file unix.Stat_t
	var mount unix.Statfs_t
	if unix.Stat(path, &file) != nil || unix.Statfs(path, &mount) != nil || mount.Flags&unix.ST_NOSUID != 0 {
		return ""
	}
	if confined, _ := unix.PrctlRetInt(unix.PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0); confined != 1 {
		const setsGroup = unix.S_ISGID | unix.S_IXGRP
		if file.Mode&unix.S_ISUID != 0 && int(file.Uid) != os.Getuid() {
			return setUID
		}
		if file.Mode&setsGroup == setsGroup && int(file.Gid) != os.Getgid() {
			return setGID
		}
	}
	if _, err := unix.Getxattr(path, "security.capability", nil); err == nil && os.Getuid() != 0 {
		return capabilities
	}
	return ""
}

// linkageOf finds what is wrong with the way that a program was built.
func linkageOf(path string) obstacle {
	program, ok := describe(path)
	if !ok {
		return ""
	}
	if self, ok := describe("/proc/self/exe"); ok && program.processor != self.processor {
		return foreign
	}
	if !program.dynamic {
		return static
	}
	return ""
}

type processor struct {
	machine elf.Machine
	class   elf.Class
	order   elf.Data
}

type build struct {
	processor processor
	dynamic   bool
}

func describe(path string) (_ build, isELF bool) {
	file, err := openRegular(path)
	if err != nil {
		return build{}, false
	}
	defer func() { _ = file.Close() }()
	image, err := elf.NewFile(file)
	if err != nil {
		return build{}, false
	}
	hasLoader := slices.ContainsFunc(image.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP })
	// The loader can be run as a program too. Unlike a static one that is position-independent, it has a library's name.
	names, _ := image.DynString(elf.DT_SONAME)
	return build{processor{image.Machine, image.Class, image.Data}, hasLoader || len(names) > 0}, true
}
