package main

import (
	"bytes"
	"encoding/xml"
	"errors"
	"io"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestChartHasABarForEachGoalMeasuredAgainstUCX(t *testing.T) {
	tag := goal{Transport: "shm", Op: "tag", Mode: rate, Size: 1 << 20, Blocks: 1, Memory: heap, Against: againstUCX, Goal: 1}
	onRoCE, stream := tag, tag
	onRoCE.Transport, stream.Against = "roce", againstUnix
	var image bytes.Buffer
	if err := drawChart(&image, []verdict{
		judge(onRoCE, []pair{{1, 2, 50}}, nil), judge(tag, []pair{{4, 1, 50}}, nil),
		judge(tag, nil, errors.New("failed")), judge(stream, []pair{{9, 1, 50}}, nil),
	}, "1.22 <&>"); err != nil {
		t.Fatal(err)
	}
	type bar struct {
		X     int `xml:"x,attr"`
		Width int `xml:"width,attr"`
	}
	var chart struct {
		Texts []string `xml:"g>text"`
		Bars  []bar    `xml:"g>rect"`
	}
	if err := xml.Unmarshal(image.Bytes(), &chart); err != nil {
		t.Fatal(err)
	}
	const label, level = "tag, 1 MiB, rate, Go slices", chartLeft + 2*doublingWidth
	if want := []string{"shm, against UCX's shared memory", label, "4.00", "roce, against UCX's TCP", label, "0.50"}; !slices.Equal(chart.Texts, want) {
		t.Errorf("the texts are %q, want %q", chart.Texts, want)
	}
	if want := []bar{{level, 2 * doublingWidth}, {level - doublingWidth, doublingWidth}}; !slices.Equal(chart.Bars, want) {
		t.Errorf("the bars are %v, want %v", chart.Bars, want)
	}
}

func TestChartIsRefusedBeforeAnythingIsMeasured(t *testing.T) {
	for want, args := range map[string][]string{
		"none of them":         {"--group", "dat", "--chart", filepath.Join(t.TempDir(), "chart.svg")},
		"a folder that exists": {"--chart", filepath.Join(t.TempDir(), "absent", "chart.svg")},
	} {
		if _, _, err := parseArgs(args, io.Discard); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gives the error %v, want %q in it", args, err, want)
		}
	}
}
