package bench

import (
	"errors"
	"os"
	"strings"
	"syscall"
	"testing"
)

func TestListenErrorsNameACure(t *testing.T) {
	for cause, want := range map[syscall.Errno]string{
		syscall.EACCES:        "from 1024",
		syscall.EADDRNOTAVAIL: "an address of this host",
	} {
		if err := withListenCure(os.NewSyscallError("bind", cause)); !errors.Is(err, cause) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %q, want %q with %q", err, cause, want)
		}
	}
}
