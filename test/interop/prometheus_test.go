//go:build interop

package interop

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/darter-rdma/darter/internal/diag/sysfstest"
	"github.com/darter-rdma/darter/internal/rig"
)

const packaging = "../../packaging/"

// TestPrometheus runs the files in packaging: the agent as they start it, and Prometheus as they configure it.
func TestPrometheus(t *testing.T) {
	needTools(t, "prometheus", "promtool")
	darter := filepath.Join(installedDarter(t), "darter")
	enterStage(t, func() {
		folder, tree := t.TempDir(), sysfstest.New(t, 0)
		secret := filepath.Join(folder, "secret")
		rig.Check(t, os.CopyFS(folder, os.DirFS(packaging+"prometheus")), os.WriteFile(secret, []byte(strings.Repeat("s3cret", 8)), 0o600))
		tree.Plant("pcie-narrow")
		tree.Write(sysfstest.PortFile(sysfstest.InfiniBand, "counters/port_xmit_data"), "1000")
		tree.Write(sysfstest.AdapterFile(sysfstest.RoCE, "fw_ver"), "\"} 1\\\x1b[2J\xff")
		run := func(input []byte, program string, args ...string) []byte {
			t.Helper()
			cmd := exec.Command(program, args...)
			cmd.Dir, cmd.Stdin = folder, bytes.NewReader(input)
			output, err := cmd.CombinedOutput()
			if err != nil {
				t.Fatalf("%v: %v\n%s", cmd.Args, err, output)
			}
			return output
		}

		unit := strings.Fields(strings.ReplaceAll(packaged(t, "systemd/darter-agent.service", `ExecStart=\S+ (.*)`), "%d", folder))
		firstAddress(t, exec.CommandContext(t.Context(), darter, append(unit, "--sysfs", tree.Sysfs)...))
		token := run(nil, darter, "agent", "token", "--secret-file", secret)
		config := strings.NewReplacer("15s", "1s", `"node01:7473", "node02:7473"`, `"127.0.0.1:7473"`).
			Replace(packaged(t, "prometheus/prometheus.yml", `(?s)(.*)`))
		rig.Check(t, os.WriteFile(filepath.Join(folder, "darter.token"), token, 0o600), os.WriteFile(filepath.Join(folder, "quick.yml"), []byte(config), 0o600))
		const server = "127.0.0.1:9090"
		keepRunning(t, exec.CommandContext(t.Context(), "prometheus", "--config.file", filepath.Join(folder, "quick.yml"),
			"--storage.tsdb.path", filepath.Join(folder, "data"), "--web.listen-address", server))

		var pod []string
		rig.Check(t, json.Unmarshal([]byte(strings.NewReplacer("/host/sys", tree.Sysfs, "/etc/darter/secret", secret, ":7473", ":7475").
			Replace(packaged(t, "kubernetes/darter-agent.yaml", `command: (.*)`))), &pod))
		firstAddress(t, exec.CommandContext(t.Context(), darter, pod[1:]...))
		fetch(t, "http://127.0.0.1:7475"+packaged(t, "kubernetes/darter-agent.yaml", `httpGet: \{path: ([^,]+)`), nil, http.StatusOK)

		fetch(t, "http://127.0.0.1:7473/metrics", nil, http.StatusUnauthorized)
		metrics := fetch(t, "http://127.0.0.1:7473/metrics", token, http.StatusOK)
		run(metrics, "promtool", "check", "metrics")
		run(nil, "promtool", "check", "config", "--lint-fatal", "prometheus.yml")
		run(nil, "promtool", "test", "rules", "darter-rules.test.yml")
		for _, name := range regexp.MustCompile(`darter_\w+`).FindAllString(packaged(t, "prometheus/darter-rules.yml", `(?s)(.*)`), -1) {
			if !bytes.Contains(metrics, []byte("\n"+name+"{")) {
				t.Errorf("the rules use %s, which the agent lacks", name)
			}
		}

		query := func(expression string) string {
			output, _ := exec.Command("promtool", "query", "instant", "http://"+server, expression).Output() // it may not listen yet
			return string(output)
		}
		rig.Eventually(t, "Prometheus scrapes the agent", func() bool { return strings.Contains(query(`up{job="darter"}`), "=> 1 @") })
		for expression, want := range map[string]string{
			`darter_port_sent_bytes_total{adapter="mlx5_0"}`:      "=> 4000 @",
			`darter_finding{id="pcie-narrow"}`:                    "=> 1 @",
			`count(darter_adapter_info{firmware=~"\"} 1.*2J.*"})`: "=> 1 @",
		} {
			if got := query(expression); !strings.Contains(got, want) {
				t.Errorf("%s gives %q, want %s", expression, got, want)
			}
		}
	})
}

// packaged returns what the group of a pattern matches in a file.
func packaged(t *testing.T, file, pattern string) string {
	t.Helper()
	text, err := os.ReadFile(packaging + file)
	rig.Check(t, err)
	match := regexp.MustCompile(pattern).FindSubmatch(text)
	if match == nil {
		t.Fatalf("%s has no %s", file, pattern)
	}
	return string(match[1])
}

func fetch(t *testing.T, url string, token []byte, status int) []byte {
	t.Helper()
	request, err := http.NewRequestWithContext(rig.Context(t), http.MethodGet, url, nil)
	rig.Check(t, err)
	if token != nil {
		request.Header.Set("Authorization", "Bearer "+string(bytes.TrimSpace(token)))
	}
	response, err := http.DefaultClient.Do(request)
	rig.Check(t, err)
	body, err := io.ReadAll(response.Body)
	if rig.Check(t, err, response.Body.Close()); response.StatusCode != status {
		t.Fatalf("%s answers %s: %s", url, response.Status, body)
	}
	return body
}
