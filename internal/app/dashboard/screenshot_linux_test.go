package dashboard

import (
	"context"
	"flag"
	"fmt"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/darter-rdma/darter/internal/app/top"
	"github.com/darter-rdma/darter/internal/rig"
)

var screenshots = flag.String("screenshots", "", "write pictures of the page into this `directory`")

func TestScreenshots(t *testing.T) {
	if *screenshots == "" {
		t.Skip("this needs -screenshots DIRECTORY")
	}
	chromium := startBrowser(t)
	for _, hosts := range []int{16, 1000} {
		chromium.run(fmt.Sprint(hosts), func(t *testing.T, b *browser) {
			cluster := simulate(t, hosts).spoil()
			for i := range hosts / 100 {
				cluster.silence(37 + 97*i)
			}
			b.open(serveWithHistory(t, cluster))
			b.await("#busiest .link")
			b.click("#probe")
			b.await(`.finding[data-id="probe-host"]`)
			save := func(name string) {
				picture := devTools[struct{ Data []byte }](b, "Page.captureScreenshot", object{})
				rig.Check(t, os.WriteFile(filepath.Join(*screenshots, fmt.Sprintf("%d-%s.png", hosts, name)), picture.Data, 0o644))
			}
			for _, scheme := range []string{"dark", "light"} {
				devTools[any](b, "Emulation.setEmulatedMedia", object{"features": []object{{"name": "prefers-color-scheme", "value": scheme}}})
				b.resize(1360, 0)
				b.mouse("h1")
				save(scheme)
			}
			b.resize(1360, 900)
			b.click(".finding summary")
			b.click(".finding .link")
			b.await("#host-chart svg")
			save("host")
			b.click("#host button")
			b.resize(400, 0)
			time.Sleep(time.Second) // for the chart to take the new width
			save("narrow")
		})
	}
}

// serveWithHistory returns the URL of a dashboard whose charts are already full.
func serveWithHistory(t *testing.T, cluster *simulation) string {
	ctx, stop := context.WithCancel(t.Context())
	d := newDashboard(ctx, Options{Cluster: cluster, Counters: cluster, Interval: simulatedStep, CheckInterval: time.Hour})
	left := keptReadings
	for update, err := range top.Updates(ctx, cluster, 0) {
		rig.Check(t, err)
		left--
		update.Time = time.Now().Add(-time.Duration(left) * simulatedStep)
		if d.rates.record(update, nil); left == 0 {
			break
		}
	}
	server := httptest.NewServer(d.routes())
	t.Cleanup(func() {
		stop()
		server.Close()
		d.close()
	})
	return server.URL
}
