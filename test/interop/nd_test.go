//go:build interop

package interop

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/darter-rdma/darter/internal/rig"
	"github.com/darter-rdma/darter/provider/iwarp"
	"github.com/darter-rdma/darter/verbs"
)

func runTool(name string, args ...string) error {
	if output, err := exec.Command(name, args...).CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", name, err, output)
	}
	return nil
}

var buildND = sync.OnceValue(func() error {
	dll := make(chan error, 1)
	go func() { dll <- runTool("make", "-C", "../..", "nd", "BUILD="+wine.folder, "CXXFLAGS=-O2 -Werror") }()
	return errors.Join(compileNDTests(wine.folder), <-dll)
})

func compileNDTests(folder string) error {
	sources, err := filepath.Glob("testdata/nd/*.cpp")
	// Windows's headers would take most of the time, so they are compiled once.
	flags, header := []string{"-std=c++17", "-Wall", "-Wextra", "-Werror", "-I../../capi/include"}, filepath.Join(folder, "harness.h")
	if err := errors.Join(err, runTool(mingwCXX, append(flags, "testdata/nd/harness.h", "-o", header+".gch")...)); err != nil {
		return err
	}
	return runTool(mingwCXX, slices.Concat(flags, []string{"-include", header}, sources,
		[]string{"-static", "-lws2_32", "-luuid", "-o", filepath.Join(folder, "nd.exe")})...)
}

// builtND returns the folder with darter-nd.dll and its test program, nd.exe.
func builtND(t *testing.T) (folder string) {
	t.Helper()
	needTools(t, "make", mingwCXX)
	folder = needWine(t)
	rig.Check(t, buildND())
	return folder
}

// ndProgram returns a command for the program that testdata/nd/harness.h describes.
func ndProgram(t *testing.T, args ...string) *exec.Cmd {
	t.Helper()
	folder := builtND(t)
	return underWine(t, filepath.Join(folder, "nd.exe"), append([]string{windowsPath(filepath.Join(folder, "darter-nd.dll"))}, args...)...)
}

func TestNetworkDirect(t *testing.T) {
	for version, methods := range map[string]int{"v1": 37, "v2": 51} {
		t.Run(version, func(t *testing.T) {
			output, err := ndProgram(t, "tests", version).CombinedOutput()
			t.Logf("%s", regexp.MustCompile(`(?m)^called .*\n`).ReplaceAll(output, nil))
			rig.Check(t, err)

			tables, uncalled := virtualTables(t, version), map[string]bool{}
			for _, table := range tables {
				for _, method := range table[unknownMethods:] {
					uncalled[method] = true
				}
			}
			if len(uncalled) != methods {
				t.Fatalf("the header declares %d methods, want %d", len(uncalled), methods)
			}
			for _, call := range regexp.MustCompile(`(?m)^called (\w+) (\d+)`).FindAllStringSubmatch(string(output), -1) {
				slot, err := strconv.Atoi(call[2])
				rig.Check(t, err)
				delete(uncalled, tables[call[1]][slot])
			}
			for method := range uncalled {
				t.Errorf("no test calls %s", method)
			}
		})
	}
}

const unknownMethods = 3

// virtualTables reads a version's header, and returns the methods of each interface, inherited ones first.
func virtualTables(t *testing.T, version string) map[string][]string {
	header, err := os.ReadFile("../../capi/include/nd/" + version + ".h")
	rig.Check(t, err)
	tables := map[string][]string{"IUnknown": make([]string, unknownMethods)}
	for _, declared := range regexp.MustCompile(`struct (\w+) : (\w+) \{([^}]*)\}`).FindAllStringSubmatch(string(header), -1) {
		name, table := declared[1], slices.Clone(tables[declared[2]])
		for _, method := range regexp.MustCompile(`WINAPI (\w+)\(`).FindAllStringSubmatch(declared[3], -1) {
			table = append(table, name+"::"+method[1])
		}
		tables[name] = table
	}
	return tables
}

// A windowDescriptor is version 1's ND_MW_DESCRIPTOR.
type windowDescriptor struct {
	Base, Length uint64
	Token        uint32
}

// The server's part in the exchange that testdata/nd/v1_exchange.cpp describes.
func TestNetworkDirectWithLinux(t *testing.T) {
	const size = 100_000
	pattern := func(seed int) (b []byte) {
		for i := range size {
			b = append(b, byte(seed+i%251))
		}
		return b
	}
	builtND(t)
	host := rig.NewHost(t, func() (*verbs.Device, error) { return iwarp.Open(iwarp.Options{}) })
	memory, message := host.Heap(size), host.Heap(binary.Size(windowDescriptor{}))
	listener, end := host.Listen("127.0.0.1:0", verbs.ListenOptions{}), host.NewEnd()
	end.Receive(0, message.Slice(0, len(message.Bytes())))
	end.Receive(0)

	client, said := ndProgram(t, "role", "v1_client", strconv.Itoa(int(listener.Addr().Port()))), new(strings.Builder)
	client.Stdout, client.Stderr = said, said
	rig.Check(t, client.Start())
	t.Cleanup(func() {
		if err := client.Wait(); t.Failed() {
			t.Logf("the client: %v\n%s", err, said)
		}
	})
	request, err := listener.Next(rig.Context(t))
	rig.Check(t, err, request.Accept(rig.Context(t), end.QP, verbs.ConnOptions{PrivateData: []byte("invalidates")}))
	if info := request.Info(); string(info.PrivateData) != "version 1" || info.MaxReads != 4 {
		t.Errorf("the request is %+v", info)
	}

	end.Succeed()
	var window windowDescriptor
	_, err = binary.Decode(message.Bytes(), binary.BigEndian, &window)
	rig.Check(t, err)
	remote := verbs.Remote{Addr: window.Base, Key: window.Token}
	end.Do(rig.Request(verbs.OpRead, memory, size, remote))
	if window.Length != size || !slices.Equal(memory.Bytes(), pattern(1)) {
		t.Fatalf("read the wrong bytes from %+v", window)
	}
	copy(memory.Bytes(), pattern(2))
	_, err = binary.Encode(message.Bytes(), binary.BigEndian, windowDescriptor{memory.Addr(), size, memory.Remote(0).Key})
	rig.Check(t, err)
	end.Do(rig.Request(verbs.OpWrite, memory, size, remote))
	end.Post(verbs.SendRequest{Op: verbs.OpSendInvalidate, Key: window.Token, Flags: verbs.Unsignalled,
		Local: []verbs.Piece{message.Slice(0, len(message.Bytes()))}})

	end.Succeed()
	if !slices.Equal(memory.Bytes(), pattern(3)) {
		t.Error("the client wrote the wrong bytes")
	}
	end.Do(verbs.SendRequest{Op: verbs.OpSend})
	rig.Check(t, client.Wait())
}

// Wine takes an entry for its catalogue, reports success, and forgets it.
func TestNetworkDirectCatalogue(t *testing.T) {
	folder := builtND(t)
	program := filepath.Join(folder, "darter.exe") // beside the DLL
	goForWindows(t, "build", "-o", program, "./cmd/darter")
	for _, c := range []struct {
		args   []string
		status int
		says   string
	}{
		{[]string{"install"}, 1, `reported success, but its catalogue lacks "Darter NetworkDirect 2"`},
		{[]string{"install", "absent.dll"}, 1, `\absent.dll doesn't exist`},
		{[]string{"install", "doc.go"}, 1, "can't be loaded as a DLL"},
		{[]string{"install", `C:\windows\system32\ws2_32.dll`}, 1, "lacks DllGetClassObject"},
		{[]string{"remove"}, 0, "isn't installed"},
		{[]string{"list"}, 0, "No NetworkDirect provider"},
		{[]string{"list", "--json"}, 0, `"providers": []`},
	} {
		cmd := underWine(t, program, append([]string{"nd"}, c.args...)...)
		if output, err := cmd.CombinedOutput(); cmd.ProcessState.ExitCode() != c.status || !strings.Contains(string(output), c.says) {
			t.Errorf("darter nd %v: %v, want the status %d and %q\n%s", c.args, err, c.status, c.says, output)
		}
	}
}
