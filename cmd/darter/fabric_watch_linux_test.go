package main

import (
	"bufio"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"errors"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/darter-rdma/darter/internal/app/top"
	"github.com/darter-rdma/darter/internal/diag/agenttest"
	"github.com/darter-rdma/darter/internal/diag/sysfstest"
	"github.com/darter-rdma/darter/internal/rig"
)

func TestTopAndServeRefuseBadFlags(t *testing.T) {
	for args, want := range map[string]string{
		"top --count 0":             "--count must be at least 1",
		"top --interval 0":          "--interval must be at least 100ms",
		"top --sort size":           "--sort takes traffic",
		"top --json --per-host":     "none of the others",
		"serve --check-interval 0":  "--check-interval must be at least 1s",
		"serve --listen 7474":       "--listen takes host:port",
		"serve --listen :0":         "needs a secret",
		"serve --listen=":           "--listen needs a value",
		"serve --tls-cert cert.pem": "go together",
	} {
		start(t, "fabric "+args+" --hosts 127.0.0.1").wantError(t, exitUsage, want)
	}
}

func TestTopReportsTheAgentsThatAnswer(t *testing.T) {
	host := &agenttest.Host{Sysfs: sysfstest.New(t, 0).Sysfs}
	good, hung := agenttest.Start(t, host, nil), agenttest.Start(t, host, nil)
	flags := "fabric top --interval 100ms --hosts "
	rig.WantText(t, output(t, flags+good.Address+" --count 1 --timeout 20s"), "1 of 1 hosts", "mlx5_1/1", "0 B/s")

	lines := strings.Split(strings.TrimSpace(output(t, flags+good.Address+" --count 2 --timeout 20s --json")), "\n")
	var update top.Update
	rig.Check(t, json.Unmarshal([]byte(lines[len(lines)-1]), &update))
	if len(lines) != 2 || update.SchemaVersion != 1 || len(update.Hosts[0].Ports) != 2 {
		t.Errorf("got %q", lines)
	}

	hung.Hang()
	start(t, flags+hung.Address+" --count 1 --timeout 100ms").wantError(t, exitFailure, "no agent answered")
}

func TestServePrintsAnAddressThatWorks(t *testing.T) {
	const secret = "the secret of a simulated cluster"
	agent := agenttest.Start(t, &agenttest.Host{Sysfs: sysfstest.New(t, 0).Sysfs}, []byte(secret))
	keyPair, roots := writeLoopbackKeyPair(t)
	p := command(t, "fabric", "serve", "--hosts", agent.Address, "--listen", "127.0.0.1:0", "--timeout", "20s",
		"--secret-file", writeFile(t, filepath.Join(t.TempDir(), "secret"), secret, 0o600), "--tls-cert", keyPair, "--tls-key", keyPair)
	p.Stdout = nil
	out, err := p.StdoutPipe()
	rig.Check(t, errors.Join(err, p.Start()))
	line, err := bufio.NewReader(out).ReadString('\n')
	page, token, ok := strings.Cut(strings.TrimSpace(line), "#token=")
	if !ok || !strings.HasPrefix(page, "https://127.0.0.1:") {
		t.Fatalf("printed %q: %v", line, err)
	}

	client := &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}}}
	request, err := http.NewRequest(http.MethodGet, page+"api/overview", nil)
	rig.Check(t, err)
	request.Header.Set("Authorization", "Bearer "+token)
	rig.Eventually(t, "the check ends", func() bool {
		response, err := client.Do(request)
		rig.Check(t, err)
		defer func() { _ = response.Body.Close() }()
		var overview struct{ Answering int }
		return json.NewDecoder(response.Body).Decode(&overview) == nil && overview.Answering == 1
	})
	rig.Check(t, p.Process.Signal(os.Interrupt))
	p.wantStatus(t, 0)
}

// writeLoopbackKeyPair returns a file with a certificate and its key, and the roots that trust it.
func writeLoopbackKeyPair(t *testing.T) (string, *x509.CertPool) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	rig.Check(t, err)
	template := &x509.Certificate{IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, NotAfter: time.Now().Add(time.Hour)}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	rig.Check(t, err)
	private, err := x509.MarshalPKCS8PrivateKey(key)
	rig.Check(t, err)
	both := append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}),
		pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private})...)
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(both)
	return writeFile(t, filepath.Join(t.TempDir(), "pair.pem"), string(both), 0o600), roots
}
