package hostlist

import (
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// A batch system's file may have a line for every core.
const (
	maxFile     = 64 << 20 // bytes
	maxMentions = 1 << 22
)

var (
	// Open MPI's "slots=4" and "slots = 4", and the like.
	setting = regexp.MustCompile(`\s+[A-Za-z][\w-]*\s*=\s*\S+`)
	// "host 4".
	trailingCount = regexp.MustCompile(`^(\S+)\s+\d+$`)
	// MPICH's "host:4". From 1000 up, a number after a colon is a port.
	processCount = regexp.MustCompile(`^([^:]+|\[\S+\]):\d{1,3}$`)
	user         = regexp.MustCompile(`^[\w.-]+@`)
	// Words that no comma separates are more likely a heading, or another format, than hosts.
	strayWord = regexp.MustCompile(`[^,\s]\s+[^,\s]`)
)

func (s *set) addFile(path string) error {
	if path == "" {
		return errors.New("name a host file after the @")
	}
	file, err := os.Open(path)
	if err != nil {
		return fmt.Errorf("read the host file: %w", err)
	}
	defer func() { _ = file.Close() }()
	if err := s.addLines(file); err != nil {
		return fmt.Errorf("the host file %s: %w", path, err)
	}
	return nil
}

func (s *set) addLines(file io.Reader) error {
	data, err := io.ReadAll(io.LimitReader(transform.NewReader(file, unicode.BOMOverride(transform.Nop)), maxFile+1))
	if err != nil {
		return err
	}
	if len(data) > maxFile {
		return fmt.Errorf("it has over %d MiB", maxFile>>20)
	}
	before, number := s.expanded, 0
	for line := range strings.Lines(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(data))) {
		number++
		if err := s.addLine(line); err != nil {
			return fmt.Errorf("line %d: %w", number, err)
		}
	}
	if s.expanded == before {
		return errors.New("it names no host")
	}
	return nil
}

func (s *set) addLine(line string) error {
	line, _, _ = strings.Cut(line, "#")
	line = strings.Join(strings.Fields(line), " ")
	list := setting.ReplaceAllString(line, "")
	list = trailingCount.ReplaceAllString(list, "$1")
	if strayWord.MatchString(list) {
		return fmt.Errorf("%.80q: write one host a line, followed only by settings such as slots=4", line)
	}
	for _, pattern := range split(list) {
		if err := s.addPattern(processCount.ReplaceAllString(user.ReplaceAllString(pattern, ""), "$1")); err != nil {
			return err
		}
	}
	return nil
}
