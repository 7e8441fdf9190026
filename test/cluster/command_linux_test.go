package cluster

import (
	"crypto/x509"
	"encoding/pem"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/darter-rdma/darter/diag"
	"github.com/darter-rdma/darter/internal/diag/agentapi"
	"github.com/darter-rdma/darter/internal/diag/agenttest"
	"github.com/darter-rdma/darter/internal/diag/sysfstest"
	"github.com/darter-rdma/darter/internal/rig"
)

func TestHealthyClusterAndWhatChanges(t *testing.T) {
	var hosts []string
	var last *sysfstest.Tree
	for i := range 3 {
		last = sysfstest.New(t, i)
		hosts = append(hosts, localAgent(t, "--sysfs", last.Sysfs))
	}
	fabric := func(args ...string) []string {
		return append(append([]string{"fabric"}, args...), "--timeout", "20s", "--hosts", hosts[0], "--hosts", strings.Join(hosts, ","))
	}
	stdout, _ := darter(t, 0, fabric("probe")...)
	rig.WantText(t, stdout, "Probed 3 of 3 pairs among 3 hosts; 0 failed.", "GB/s", "shm, 3 pairs", "No findings.")
	stdout, _ = darter(t, 1, fabric("probe", "--transport", "ibverbs")...)
	rig.WantText(t, stdout, "FAIL", "no usable adapter")

	snapshot := filepath.Join(t.TempDir(), "snapshot.json")
	stdout, _ = darter(t, 0, fabric("check", "--save", snapshot)...)
	rig.WantText(t, stdout, "3 of 3 hosts answered.", "Note: the InfiniBand subnet", "No findings.")

	last.Plant("firmware-mismatch")
	stdout, _ = darter(t, 1, fabric("check", "--against", snapshot, "--save", snapshot)...)
	rig.WantText(t, stdout, "Changes:", "-> 20.31.1014", "firmware-mismatch", "Cure:")
	if again := decoded[report](t, 1, fabric("check", "--against", snapshot)...); again.Changes == nil || len(again.Changes) > 0 {
		t.Errorf("the changes are %#v, want an empty list", again.Changes)
	}
}

func TestMergedNamesAreReported(t *testing.T) {
	names := agenttest.Names([]*agenttest.Agent{
		agenttest.Start(t, &agenttest.Host{Inventory: &diag.Inventory{SchemaVersion: diag.SchemaVersion}}, nil),
		agenttest.Start(t, &agenttest.Host{Inventory: &diag.Inventory{SchemaVersion: diag.SchemaVersion}}, nil),
	})
	alias := strings.Replace(names[0], "127.0.0.1", "localhost", 1)
	for _, command := range []string{"check", "probe"} {
		args := []string{"fabric", command, "--timeout", "20s", "--hosts", strings.Join(names, ",") + "," + alias}
		stdout, _ := darter(t, 0, args...)
		rig.WantText(t, stdout, alias+" is left out, since the agent of "+names[0])
		stdout, _ = darter(t, 0, append(args, "--json")...)
		rig.WantText(t, stdout, alias)
	}
}

func TestTLS(t *testing.T) {
	certificate := rig.TLSConfig(t).Certificates[0]
	key, err := x509.MarshalPKCS8PrivateKey(certificate.PrivateKey)
	rig.Check(t, err)
	certFile := writeFile(t, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate.Certificate[0]})))
	keyFile := writeFile(t, string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})))
	secretFile := writeFile(t, secret)
	withTLS := []string{"--secret-file", secretFile, "--tls-cert", certFile, "--tls-key", keyFile}
	first, second, plain := localAgent(t, withTLS...), localAgent(t, withTLS...), localAgent(t, "--secret-file", secretFile)

	probe := func(status int, hosts string, args ...string) string {
		stdout, _ := darter(t, status, append([]string{"fabric", "probe", "--timeout", "20s", "--secret-file", secretFile, "--hosts", hosts}, args...)...)
		return stdout
	}
	rig.WantText(t, probe(0, first+","+second, "--tls-ca", certFile), "0 failed")
	rig.WantText(t, probe(1, first), "agent-refused", "give --tls")
	rig.WantText(t, probe(1, first, "--tls"), "agent-refused", "certificate")
	rig.WantText(t, probe(1, plain, "--tls-ca", certFile), "agent-refused", "--tls-cert")
}

func TestTokenReadsMetrics(t *testing.T) {
	secretFile := writeFile(t, secret)
	address := localAgent(t, "--secret-file", secretFile, "--sysfs", sysfstest.New(t, 0).Sysfs)
	token, _ := darter(t, 0, "agent", "token", "--secret-file", secretFile)
	for _, path := range []string{"/metrics", "/v1/inventory", "/v1/counters"} {
		for token, status := range map[string]int{strings.TrimSpace(token): http.StatusOK, "wrong": http.StatusUnauthorized} {
			request, err := http.NewRequestWithContext(rig.Context(t), http.MethodGet, "http://"+address+path, nil)
			rig.Check(t, err)
			request.Header.Set("Authorization", "Bearer "+token)
			reply, err := http.DefaultClient.Do(request)
			rig.Check(t, err)
			body, err := io.ReadAll(reply.Body)
			rig.Check(t, err, reply.Body.Close())
			if reply.StatusCode != status || strings.Contains(string(body), sysfstest.InfiniBand) != (status == http.StatusOK) {
				t.Errorf("%s with %s: got %d\n%.300s", path, token, reply.StatusCode, body)
			}
		}
	}
}

func TestAgentsTextStaysText(t *testing.T) {
	const text = "\x1b[2J\u202e\a"
	var agents []*agenttest.Agent
	for i := range 3 {
		agents = append(agents, agenttest.Start(t, &agenttest.Host{
			Inventory: &diag.Inventory{SchemaVersion: diag.SchemaVersion, Adapters: []diag.Adapter{
				{Name: text, Board: text, Firmware: strings.Repeat(text, 1+i/2)},
			}},
			Echo: func(string) agentapi.ProbeResult {
				return agentapi.ProbeResult{Transport: text, FailedAt: strings.Repeat(text, i%2), Reason: text}
			},
		}, nil))
	}
	for _, command := range []string{"check", "probe"} {
		stdout, _ := darter(t, 1, "fabric", command, "--timeout", "20s", "--hosts", strings.Join(agenttest.Names(agents), ","))
		if strings.ContainsAny(stdout, "\x1b\u202e\a") || !strings.Contains(stdout, `\x1b[2J`) {
			t.Errorf("%s printed %q", command, stdout)
		}
	}
}

// Each runs in a network of its own, so that a check that failed to stop it would reach nothing.
func TestMistakes(t *testing.T) {
	rig.InOwnNetwork(t, func() {
		rig.IP(t, "link set lo up")
		dir, prose := t.TempDir(), writeFile(t, "some prose")
		taken := localAgent(t)
		for _, c := range []struct {
			status     int
			args, want string
		}{
			{2, "agent --listen :7473", "needs a secret"},
			{2, "agent --listen 7473", "host:port"},
			{2, "agent --listen=", "needs a value"},
			{2, "agent --tls-cert " + prose, "go together"},
			{2, "agent --tls-cert " + prose + " --tls-key " + prose, "PEM"},
			{2, "agent --secret-file " + prose, "16"},
			{2, "agent tokn", "did you mean token"},
			{2, "agent token", "--secret-file"},
			{1, "agent --sysfs " + dir, "stands for /sys"},
			{1, "agent --listen " + taken, "--listen"},
			{1, "agent --probe-port " + strings.TrimPrefix(taken, "127.0.0.1:"), "--probe-port"},
			{2, "fabric chek", "did you mean check"},
			{2, "fabric check", "--hosts"},
			{2, "fabric check --hosts=", "no hosts"},
			{2, "fabric check --hosts n[2-1]", "backwards"},
			{2, "fabric check --hosts @" + prose, "line 1"},
			{2, "fabric check --hosts localhost --timeout 0", "--timeout"},
			{2, "fabric check --hosts localhost --tls-ca " + prose, "no certificate"},
			{2, "fabric check --hosts localhost --save=", "needs a value"},
			{2, "fabric check --hosts localhost --save " + dir + "/missing/file", "--save"},
			{2, "fabric check --hosts localhost --against " + prose + " --save " + prose, "--against"},
			{2, "fabric probe", "--hosts"},
			{2, "fabric probe --hosts " + taken, "two agents"},
			{2, "fabric probe --hosts localhost --rounds 0", "--rounds"},
			{2, "fabric probe --hosts localhost --transport tcp", "iwarp"},
		} {
			stdout, stderr := darter(t, c.status, strings.Fields(c.args)...)
			if stdout != "" || strings.Count(stderr, "\n") != 1 || !strings.Contains(stderr, c.want) {
				t.Errorf("%s: printed %q and said %q, want one line with %q", c.args, stdout, stderr, c.want)
			}
		}
		if kept, err := os.ReadFile(prose); string(kept) != "some prose" {
			t.Errorf("a failed check left %q, %v", kept, err)
		}
	})
}
