package main

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/darter-rdma/darter"
	"github.com/darter-rdma/darter/internal/rig"
)

// inFolderWith moves the test to a new folder with files, given as "name=content".
func inFolderWith(t *testing.T, files ...string) {
	t.Helper()
	t.Chdir(t.TempDir())
	for _, file := range files {
		name, content, _ := strings.Cut(file, "=")
		rig.Check(t, os.WriteFile(name, []byte(content), 0o600))
	}
}

func wantFile(t *testing.T, path, want string) {
	t.Helper()
	if got, err := os.ReadFile(path); string(got) != want || err != nil {
		t.Errorf("%q holds %q, %v; want %q", path, got, err, want)
	}
}

// A receiverProcess is a darter recv on loopback, which fills the folder "in".
type receiverProcess struct {
	*process
	address string
	log     *bufio.Reader
}

func startReceiver(t *testing.T, flags ...string) receiverProcess {
	t.Helper()
	p := command(t, append([]string{"recv", "--listen", "127.0.0.1:0", "--dir", "in"}, flags...)...)
	p.Stderr = nil
	pipe, err := p.StderrPipe()
	rig.Check(t, err, p.Start())
	log := bufio.NewReader(pipe)
	line, err := log.ReadString('\n')
	address, ok := strings.CutPrefix(strings.TrimSpace(line), "listening on ")
	if !ok {
		t.Fatalf("said %q, %v", line, err)
	}
	return receiverProcess{p, address, log}
}

func (r receiverProcess) finished() *process {
	_, _ = io.Copy(&r.stderr, r.log)
	return r.process
}

func TestSendAndRecvUsageErrors(t *testing.T) {
	inFolderWith(t, "f=1", "short=secret")
	for args, want := range map[string]string{
		"send":                                     "what to send",
		"send 127.0.0.1:1":                         "what to send",
		"send f 127.0.0.1":                         "host:port",
		"send f 127.0.0.1:/folder":                 "host:port",
		"send --transport pigeon f 127.0.0.1:1":    `"pigeon" is not one of`,
		"send f pigeon://127.0.0.1:1":              `"pigeon" is not one of`,
		"send --transport shm f iwarp://[::1]:1":   "contradicts",
		"send --secret-file missing f 127.0.0.1:1": "missing",
		"send --secret-file short f 127.0.0.1:1":   "16",
		"send --secret-file= f 127.0.0.1:1":        "name a file",
		"send --device shm f 127.0.0.1:1":          "--transport shm",
		"send --device rxe0 f iwarp://[::1]:1":     "has none",
		"send --traffic-class 256 f 127.0.0.1:1":   "from 0 to 255",
		"send --service-level -1 f 127.0.0.1:1":    "from 0 to 15",
		"recv --partition-key 0x10000":             "0xffff",
		"recv in":                                  "takes no arguments",
		"recv --listen 7471":                       "host:port",
		"recv --listen=":                           "host:port",
		"recv --listen 127.0.0.1:0 --dir=":         "--dir",
	} {
		start(t, args).wantError(t, exitUsage, want)
	}
}

func TestSendAndRecvBadEnvironment(t *testing.T) {
	inFolderWith(t, "f=1")
	for _, name := range []string{transportVariable, secretVariable, "DARTER_LOG", "DARTER_IBVERBS_TRAFFIC_CLASS"} {
		t.Run(name, func(t *testing.T) {
			t.Setenv(name, "bogus")
			start(t, "send f 127.0.0.1:1").wantError(t, exitUsage, "bogus")
			start(t, "recv --listen 127.0.0.1:0").wantError(t, exitUsage, "bogus")
		})
	}
}

func TestCuresAreTheCommands(t *testing.T) {
	inFolderWith(t, "f=1", "key=the secret of one end")
	_, bench := startListener(t)
	recv := startReceiver(t).address
	node, err := darter.Open(darter.Options{TLS: rig.TLSConfig(t)})
	rig.Check(t, err)
	defer func() { _ = node.Close() }()
	inTLS, err := node.Listen("127.0.0.1:0")
	rig.Check(t, err)
	rude, err := net.Listen("tcp", "127.0.0.1:0")
	rig.Check(t, err)
	defer func() { _ = rude.Close() }()
	go func() {
		for conn, err := rude.Accept(); err == nil; conn, err = rude.Accept() {
			_, _ = conn.Read(make([]byte, 1024))
			_ = conn.Close()
		}
	}()

	for args, want := range map[string]string{
		"send f " + bench:                            "streams; start darter recv",
		"bench --connect " + recv:                    "messages; is darter bench --listen",
		"send --secret-file key f " + recv:           "by --secret-file",
		"bench --secret-file key --connect " + bench: "by --secret-file",
		"send f " + inTLS.Addr().String():            "the command has no TLS",
		"send f " + rude.Addr().String():             "start darter recv",
	} {
		p := start(t, args)
		p.wantError(t, exitFailure, want)
		if said := p.stderr.String(); strings.Contains(said, "Options.") || strings.Contains(said, "Dial") {
			t.Errorf("%s: said %q", args, said)
		}
	}
}

func TestSendAndRecvSummaries(t *testing.T) {
	for _, transport := range []string{"shm", "iwarp", "roce"} {
		inFolderWith(t, "a=one", "b="+strings.Repeat("two", 1000))
		recv := startReceiver(t)
		send := start(t, "send --transport "+transport+" a b "+recv.address)
		send.wantStatus(t, 0)
		recv.finished().wantStatus(t, 0)
		wantFile(t, "in/a", "one")
		rig.WantText(t, send.stdout.String(), "sent 2 files (2.9 KiB) to "+recv.address+" over "+transport+" in ")
		rig.WantText(t, recv.stdout.String(), "received 2 files (2.9 KiB) from 127.0.0.1:", " over "+transport+" in ")
		for _, p := range []*process{send, recv.process} {
			if strings.Count(p.stdout.String(), "\n") != 1 || p.stderr.Len() > 0 {
				t.Errorf("%s said %q and %q", p.Args[1], &p.stdout, &p.stderr)
			}
		}
	}
}

func TestRecvReplacesOnlyByForce(t *testing.T) {
	const name = "odd\n\x1b[2J\xff"
	inFolderWith(t, name+"=new")
	rig.Check(t, os.Mkdir("in", 0o755), os.WriteFile("in/"+name, []byte("old"), 0o600))
	send := func(to receiverProcess) *process {
		p := command(t, "send", name, to.address)
		rig.Check(t, p.Start())
		return p
	}

	const refusal = `"odd\n\x1b[2J\xff" already exists; to replace it, give darter recv --force`
	recv := startReceiver(t)
	send(recv).wantError(t, exitFailure, refusal)
	recv.finished().wantError(t, exitFailure, refusal)
	wantFile(t, "in/"+name, "old")

	send(startReceiver(t, "--force")).wantStatus(t, 0)
	wantFile(t, "in/"+name, "new")
}

func TestRecvOutlivesAWrongSecret(t *testing.T) {
	inFolderWith(t, "f=1", "right=the secret of both ends\n", "wrong=the secret of another\n")
	recv := startReceiver(t, "--secret-file", "right")
	for _, flags := range []string{"--secret-file wrong", ""} {
		start(t, "send f "+recv.address+" "+flags).wantError(t, exitFailure, "--secret-file")
	}
	t.Setenv(secretVariable, "right")
	rig.WantText(t, output(t, "send f "+recv.address), "sent 1 file")
	recv.finished().wantStatus(t, 0)
	wantFile(t, "in/f", "1")
}

func TestSendSkipsSpecialFilesOnlyWhenAsked(t *testing.T) {
	inFolderWith(t, "f=1")
	rig.Check(t, syscall.Mkfifo("pipe", 0o600))
	recv := startReceiver(t)
	start(t, "send f pipe "+recv.address).wantError(t, exitFailure, "--skip-special")
	send := start(t, "send --skip-special f pipe "+recv.address)
	send.wantStatus(t, 0)
	rig.WantText(t, send.stderr.String(), `skipped: "pipe" is a pipe`)
	rig.WantText(t, send.stdout.String(), "sent 1 file", "skipped 1")
}

func TestRecvInterruptedWhileWaiting(t *testing.T) {
	inFolderWith(t)
	recv := startReceiver(t)
	rig.Check(t, recv.Process.Signal(syscall.SIGINT))
	recv.finished().wantError(t, exitInterrupted, "interrupted")
}

func TestSendShowsABarOnATerminal(t *testing.T) {
	screen, err := os.OpenFile("/dev/ptmx", os.O_RDWR|syscall.O_NOCTTY, 0)
	rig.Check(t, err)
	defer func() { _ = screen.Close() }()
	number, err := unix.IoctlGetInt(int(screen.Fd()), unix.TIOCGPTN)
	rig.Check(t, err, unix.IoctlSetPointerInt(int(screen.Fd()), unix.TIOCSPTLCK, 0))
	terminal, err := os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|syscall.O_NOCTTY, 0)
	rig.Check(t, err)

	inFolderWith(t, "f=content")
	send := command(t, "send", "f", startReceiver(t).address)
	send.Stderr = terminal
	rig.Check(t, send.Start(), terminal.Close())
	shown, err := io.ReadAll(screen)
	if !errors.Is(err, syscall.EIO) { // which is how a terminal ends
		t.Error(err)
	}
	send.wantStatus(t, 0)
	if !strings.Contains(string(shown), "% |") || !strings.HasSuffix(string(shown), " \r") {
		t.Errorf("the terminal shows %q, want a bar that is then wiped", shown)
	}
}

func TestRoundedSize(t *testing.T) {
	for bytes, want := range map[float64]string{0: "0 B", 1023: "1023 B", 1536: "1.5 KiB", 5 << 30: "5.0 GiB", 1 << 70: "1024.0 EiB"} {
		if got := roundedSize(bytes); got != want {
			t.Errorf("%g bytes are %q, want %q", bytes, got, want)
		}
	}
}
