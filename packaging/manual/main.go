// Manual writes a manual page for the command darter and for each of its subcommands. It reads
// them from --help, so the two can't disagree, and the command needs no code for it.
//
//	go run ./packaging/manual DARTER FOLDER
package main

import (
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

func main() {
	log.SetFlags(0)
	if len(os.Args) != 3 {
		log.Fatal("usage: manual DARTER FOLDER")
	}
	if err := writeManual(os.Args[1], os.Args[2]); err != nil {
		log.Fatal("manual: ", err)
	}
}

func writeManual(program, folder string) error {
	ask := func(args ...string) (string, error) {
		output, err := exec.Command(program, args...).Output()
		if err != nil {
			return "", fmt.Errorf("%s %s: %w", program, strings.Join(args, " "), err)
		}
		return string(output), nil
	}
	version, err := ask("version")
	if err != nil {
		return err
	}
	pages, err := readPages(ask, []string{"darter"}, "")
	if err != nil {
		return err
	}
	_, version, _ = strings.Cut(version, " ")
	version, _, _ = strings.Cut(version, " ")
	for _, p := range pages {
		if err := os.WriteFile(filepath.Join(folder, p.name()+".1"), p.roff(version, date()), 0o644); err != nil {
			return err
		}
	}
	return nil
}

// date is today, unless the build is to be reproducible.
func date() time.Time {
	if seconds, err := strconv.ParseInt(os.Getenv("SOURCE_DATE_EPOCH"), 10, 64); err == nil {
		return time.Unix(seconds, 0).UTC()
	}
	return time.Now()
}
