package dashboard

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/darter-rdma/darter/internal/rig"
)

// An object is a parameter of WebDriver.
type object map[string]any

// A browser is a headless Chromium, driven by WebDriver. An error fails the test.
type browser struct {
	t       *testing.T
	session string // its URL
}

const browserPatience = 3 * rig.Patience // Chromium starts slowly on a loaded machine

func startBrowser(t *testing.T) *browser {
	chromium, err := exec.LookPath("chromium")
	if err != nil {
		rig.Lacking(t, "chromium", err)
	}
	flags := []string{
		"--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
		"--disable-component-update", "--disable-sync", "--disable-dev-shm-usage", "--hide-scrollbars",
		"--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--window-size=1360,1000",
		"--remote-debugging-pipe", // so that it ends with its driver
	}
	if os.Geteuid() == 0 {
		flags = append(flags, "--no-sandbox") // without which it refuses to run as root
	}
	b := &browser{t, startDriver(t) + "/session"}
	created := call[struct{ SessionID string }](b, http.MethodPost, "", object{"capabilities": object{"alwaysMatch": object{
		"goog:chromeOptions": object{"binary": chromium, "args": flags},
		"goog:loggingPrefs":  object{"browser": "WARNING"},
	}}})
	b.session += "/" + created.SessionID
	t.Cleanup(func() { call[any](b, http.MethodDelete, "", nil) })
	return b
}

// startDriver returns the URL of a chromedriver, which ends with the test.
func startDriver(t *testing.T) string {
	if _, err := exec.LookPath("chromedriver"); err != nil {
		rig.Lacking(t, "chromedriver", err)
	}
	// Not t.TempDir, whose path can be too long for a socket, and which fails if a dying process writes late.
	scratch, err := os.MkdirTemp("", "browser")
	rig.Check(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(scratch) })
	driver := exec.Command("chromedriver", "--port=0")
	driver.Env = append(os.Environ(), "TMPDIR="+scratch)
	driver.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	out, err := driver.StdoutPipe()
	rig.Check(t, err, driver.Start())
	var url string
	t.Cleanup(func() {
		stuck := time.AfterFunc(rig.Patience, func() { _ = driver.Process.Kill() })
		defer stuck.Stop()
		if reply, err := http.Get(url + "/shutdown"); err == nil {
			_ = reply.Body.Close()
		}
		_ = driver.Wait()
	})
	for lines := bufio.NewScanner(out); lines.Scan(); {
		if _, port, ok := strings.Cut(lines.Text(), "successfully on port "); ok {
			go func() { _, _ = io.Copy(io.Discard, out) }()
			url = "http://127.0.0.1:" + strings.TrimSuffix(port, ".")
			return url
		}
	}
	t.Fatal("chromedriver ended without saying its port")
	return ""
}

func call[T any](b *browser, method, path string, parameters object) T {
	b.t.Helper()
	var body []byte
	var err error
	if parameters != nil {
		body, err = json.Marshal(parameters)
		rig.Check(b.t, err)
	}
	request, err := http.NewRequest(method, b.session+path, bytes.NewReader(body))
	rig.Check(b.t, err)
	response, err := (&http.Client{Timeout: browserPatience}).Do(request)
	rig.Check(b.t, err)
	body, err = io.ReadAll(response.Body)
	rig.Check(b.t, err, response.Body.Close())
	if response.StatusCode != http.StatusOK {
		b.t.Fatalf("%s %v: %.600s", path, parameters, body)
	}
	var reply struct{ Value T }
	rig.Check(b.t, json.Unmarshal(body, &reply))
	return reply.Value
}

func evaluate[T any](b *browser, expression string, arguments ...string) T {
	b.t.Helper()
	return call[T](b, http.MethodPost, "/execute/sync", object{"script": "return " + expression, "args": append([]string{}, arguments...)})
}

func devTools[T any](b *browser, command string, parameters object) T {
	b.t.Helper()
	return call[T](b, http.MethodPost, "/goog/cdp/execute", object{"cmd": command, "params": parameters})
}

// run runs a subtest, in which the browser may log no error or warning that the subtest doesn't take.
func (b *browser) run(name string, test func(*testing.T, *browser)) {
	b.t.Run(name, func(t *testing.T) {
		b := &browser{t, b.session}
		defer b.takeLog()
		defer b.open("about:blank") // before the servers stop
		test(t, b)
		for _, message := range b.takeLog() {
			t.Errorf("the browser logged: %s", message)
		}
	})
}

func (b *browser) takeLog() (messages []string) {
	for _, entry := range call[[]struct{ Message string }](b, http.MethodPost, "/se/log", object{"type": "browser"}) {
		messages = append(messages, entry.Message)
	}
	return messages
}

func (b *browser) open(url string) { call[any](b, http.MethodPost, "/url", object{"url": url}) }

// texts returns the text of each element that a selector matches.
func (b *browser) texts(selector string) []string {
	b.t.Helper()
	return evaluate[[]string](b, "[...document.querySelectorAll(arguments[0])].map(e => e.textContent)", selector)
}

func (b *browser) count(selector string) int { return len(b.texts(selector)) }

// await waits for an element that has all of some parts in its text.
func (b *browser) await(selector string, parts ...string) {
	b.t.Helper()
	var texts []string
	for deadline := time.Now().Add(browserPatience); time.Now().Before(deadline); time.Sleep(20 * time.Millisecond) {
		texts = b.texts(selector)
		for _, text := range texts {
			if hasAll(text, parts) {
				return
			}
		}
	}
	b.t.Fatalf("no %s has %q, but: %.1000s\nThe log: %q", selector, parts, fmt.Sprintf("%q", texts), b.takeLog())
}

func hasAll(text string, parts []string) bool {
	for _, part := range parts {
		if !strings.Contains(text, part) {
			return false
		}
	}
	return true
}

// mouse moves the pointer to the middle of an element, and makes more events there.
func (b *browser) mouse(selector string, events ...string) {
	b.t.Helper()
	b.await(selector)
	at := evaluate[[2]float64](b, `(async e => {
		e.scrollIntoView({block: "center"});
		await new Promise(requestAnimationFrame); // by when the scroll's event has come
		const box = document.querySelector(arguments[0]).getBoundingClientRect();
		return [box.x + box.width / 2, box.y + box.height / 2];
	})(document.querySelector(arguments[0]))`, selector)
	devTools[any](b, "Input.dispatchMouseEvent", object{"type": "mouseMoved", "x": at[0], "y": at[1]})
	for _, event := range events {
		devTools[any](b, "Input.dispatchMouseEvent", object{"type": event, "x": at[0], "y": at[1], "button": "left", "clickCount": 1})
	}
}

func (b *browser) click(selector string) {
	b.t.Helper()
	b.mouse(selector, "mousePressed", "mouseReleased")
}

func (b *browser) typeInto(selector, text string) {
	b.t.Helper()
	b.click(selector)
	devTools[any](b, "Input.insertText", object{"text": text})
}

// resize sets the size of the page's window. A height of zero is that of the whole page.
func (b *browser) resize(width, height int) {
	set := func(height int) {
		devTools[any](b, "Emulation.setDeviceMetricsOverride", object{"width": width, "height": height, "deviceScaleFactor": 1, "mobile": false})
		evaluate[any](b, "new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))")
	}
	set(cmp.Or(height, 600))
	if height == 0 {
		set(evaluate[int](b, "document.documentElement.scrollHeight"))
	}
}
