package registry

import (
	"os"

	"github.com/darter-rdma/darter/internal/datconf"
)

// schemaVersion changes when a field of a Report is removed or changes meaning.
const schemaVersion = 1

// The states of an entry.
const (
	Opens   = "opens"
	Fails   = "fails"
	Untried = "untried" // it is another provider's, and nothing is known against it
)

// A Report describes the registry. It belongs to the caller.
type Report struct {
	// SchemaVersion is the version of the JSON form.
	SchemaVersion int `json:"schema_version"`
	// File is the one that was read, if any.
	File string `json:"file,omitzero"`
	// Entries is those that a program can ask for.
	Entries []Entry `json:"entries"`
	// Problems has the lines that were left out.
	Problems []Finding `json:"problems"`
}

// An Entry has the fields of a [datconf.Entry], and its state.
type Entry struct {
	Name       string `json:"name"`
	API        string `json:"api"`
	ThreadSafe bool   `json:"thread_safe"`
	Line       int    `json:"line,omitzero"`
	Alias      bool   `json:"alias,omitzero"`
	Library    string `json:"library"`
	IAParams   string `json:"ia_params"`
	// State is [Opens], [Fails] or [Untried], and Reason says why it fails.
	State  string `json:"state"`
	Reason string `json:"reason,omitzero"`
}

// A Finding is a mistake in a file. It is a plain value.
type Finding struct {
	// Line is 0 if the whole file is concerned.
	Line int `json:"line,omitzero"`
	// Message has the cause and the cure.
	Message string `json:"message"`
}

func findings(problems []datconf.Problem) []Finding {
	found := []Finding{} // none is [], not null
	for _, p := range problems {
		found = append(found, Finding{p.Line, p.Cause + "; " + p.Cure})
	}
	return found
}

// List loads the registry as a program would, and opens each of Darter's entries. It sends nothing.
func List() Report {
	config, probe := Load(os.Getenv), newProber()
	report := Report{SchemaVersion: schemaVersion, File: config.Path, Entries: []Entry{}, Problems: findings(config.Problems)}
	for _, e := range config.Entries {
		listed := Entry{
			Name: e.Name, API: e.API.String(), ThreadSafe: e.ThreadSafe, Line: e.Line, Alias: e.Alias,
			Library: e.Library, IAParams: e.IAParams, State: Untried,
		}
		err := probe.library(e)
		if err == nil {
			err = probe.device(e)
		}
		if err != nil {
			listed.State, listed.Reason = Fails, err.Error()
		} else if e.IsDarter() {
			listed.State = Opens
		}
		report.Entries = append(report.Entries, listed)
	}
	return report
}
