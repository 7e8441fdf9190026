package promise

import (
	"regexp"
	"strings"
)

var (
	metricType  = regexp.MustCompile(`(?m)^# TYPE (\w+) (\w+)$`)
	metricLabel = regexp.MustCompile(`(\w+)="(?:[^"\\]|\\.)*"`)
)

// Metrics returns a line for each metric in Prometheus's text format, with its type, and one for each of its labels.
func Metrics(text string) (lines []string) {
	for _, metric := range metricType.FindAllStringSubmatch(text, -1) {
		lines = append(lines, metric[1]+" "+metric[2])
	}
	for line := range strings.Lines(text) {
		if name, labels, ok := strings.Cut(line, "{"); ok && !strings.HasPrefix(name, "#") {
			for _, label := range metricLabel.FindAllStringSubmatch(labels, -1) {
				lines = append(lines, name+"{"+label[1]+"}")
			}
		}
	}
	return lines
}
