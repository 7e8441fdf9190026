package run

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"unicode"

	"github.com/darter-rdma/darter/internal/datconf"
	"github.com/darter-rdma/darter/verbs"
)

// folderVariable names the only folder in which to look.
const folderVariable = "DARTER_LIBDIR"

const howToBuild = "install the package darter-libs, or run make capi in a clone of github.com/darter-rdma/darter, and set " + folderVariable + " to its build/lib"

// libraries must all be there, or a program would take one of the system's without a word.
// The one to preload is apart, since it is built only where rdma-core's headers are. So is
// that of DAT 1.2, which has a package of its own, and which hardly any system has.
var libraries = []string{"libdarter-core.so", datconf.Library, "libdat2.so.2"}

// Libraries returns the absolute path of the folder that has Darter's C libraries. If DARTER_LIBDIR
// is to blame, the error wraps [verbs.ErrInvalid].
func Libraries() (string, error) {
	if folder := os.Getenv(folderVariable); folder != "" {
		found, err := inspect(folder)
		if err != nil {
			return "", fmt.Errorf("%w: %s: %w", verbs.ErrInvalid, folderVariable, err)
		}
		return found, nil
	}
	self, err := os.Executable()
	if err != nil {
		return "", fmt.Errorf("%w; set %s", err, folderVariable)
	}
	return search(places(filepath.Dir(self)))
}

// places doesn't have the working directory, where anybody may have put a library.
func places(home string) []string {
	var folders []string
	for _, near := range []string{".", "lib", "build/lib", "../lib/darter", "../lib"} {
		folders = append(folders, filepath.Join(home, near))
	}
	folders = append(folders, "/usr/local/lib/darter", "/usr/local/lib") // the second is where make install puts them
	if machine, known := map[string]string{"amd64": "x86_64", "arm64": "aarch64"}[runtime.GOARCH]; known {
		folders = append(folders, "/usr/lib/"+machine+"-linux-gnu/darter")
	}
	return append(folders, "/usr/lib64/darter", "/usr/lib/darter")
}

func search(folders []string) (string, error) {
	i := slices.IndexFunc(folders, func(folder string) bool { return isRegular(filepath.Join(folder, libraries[0])) })
	if i < 0 {
		return "", fmt.Errorf("the C libraries are neither beside this program nor installed; %s", howToBuild)
	}
	return inspect(folders[i])
}

func inspect(folder string) (string, error) {
	folder, err := filepath.Abs(folder)
	if err != nil {
		return "", err
	}
	for _, name := range libraries {
		if !isRegular(filepath.Join(folder, name)) {
			return "", fmt.Errorf("%s lacks %s; %s", folder, name, howToBuild)
		}
	}
	if strings.ContainsAny(folder, ":;$") || strings.ContainsFunc(folder, unicode.IsControl) {
		return "", fmt.Errorf("the loader can't be told of %q; move the libraries to a path without : ; $ or control characters", folder)
	}
	return folder, nil
}

func isRegular(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular()
}
