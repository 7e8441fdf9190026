//go:build cgo && linux

// Package environ shows Go the environment of the C program. Go has only a copy, from the start of the process.
package environ

/*
#include <stddef.h>
#include <sys/auxv.h>

extern char **environ;
static char *variable(size_t i) { return environ ? environ[i] : NULL; }
*/
import "C"

import (
	"os"
	"strings"
)

// Refresh brings the variables that Darter reads up to date. A set-uid program gets none of them, since
// they name libraries to load. Like getenv, it must not run while another thread changes the environment.
func Refresh() {
	current := map[string]string{}
	for i := C.size_t(0); C.variable(i) != nil && C.getauxval(C.AT_SECURE) == 0; i++ {
		name, value, _ := strings.Cut(C.GoString(C.variable(i)), "=")
		if _, seen := current[name]; !seen && isOurs(name) {
			current[name] = value
		}
	}
	// The calls below reach C's environment too, so they are made only for a difference. They can't fail with such names.
	for _, pair := range os.Environ() {
		name, _, _ := strings.Cut(pair, "=")
		if _, kept := current[name]; !kept && isOurs(name) {
			_ = os.Unsetenv(name)
		}
	}
	for name, value := range current {
		if os.Getenv(name) != value {
			_ = os.Setenv(name, value)
		}
	}
}

func isOurs(name string) bool { return strings.HasPrefix(name, "DARTER_") || name == "DAT_OVERRIDE" }
