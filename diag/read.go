package diag

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/darter-rdma/darter/internal/diag/jsonlimit"
)

// These have room for 10,000 hosts with eight adapters each.
const (
	maxSnapshot         = 1 << 30
	maxSnapshotElements = 1 << 23
	maxSnapshotMembers  = 1 << 25
)

// byteOrderMark is what editors on Windows put first.
const byteOrderMark = "\uFEFF"

// ReadSnapshot reads the JSON form of one [Snapshot], of up to 1 GiB, to the end of r. It ignores
// fields that it doesn't know, and refuses another [SchemaVersion], or more values than a cluster has.
func ReadSnapshot(r io.Reader) (*Snapshot, error) {
	limited := &io.LimitedReader{R: r, N: maxSnapshot + 1}
	buffered := bufio.NewReader(limited)
	if start, _ := buffered.Peek(len(byteOrderMark)); string(start) == byteOrderMark { // the decoder meets any error again
		_, _ = buffered.Discard(len(start))
	}
	decoder := json.NewDecoder(buffered)
	var text json.RawMessage
	switch err := decoder.Decode(&text); {
	case limited.N == 0:
		return nil, errors.New("the snapshot is larger than 1 GiB")
	case errors.Is(err, io.EOF):
		return nil, errors.New("the snapshot is empty")
	case errors.Is(err, io.ErrUnexpectedEOF):
		return nil, errors.New("the snapshot is cut short")
	case errors.As(err, new(*json.SyntaxError)):
		return nil, fmt.Errorf("not a snapshot, which is JSON: %w", err)
	case err != nil:
		return nil, fmt.Errorf("reading a snapshot: %w", err)
	}
	if _, err := decoder.Token(); !errors.Is(err, io.EOF) {
		return nil, errors.New("the snapshot is followed by something else")
	}

	// The version comes first, since another one's fields may have other types.
	var head struct {
		SchemaVersion int             `json:"schema_version"`
		Hosts         json.RawMessage `json:"hosts"`
	}
	switch err := json.Unmarshal(text, &head); {
	case err == nil && head.SchemaVersion != 0 && head.SchemaVersion != SchemaVersion:
		return nil, fmt.Errorf("the snapshot has schema version %d, and this release reads %d", head.SchemaVersion, SchemaVersion)
	case err != nil || head.SchemaVersion == 0 || head.Hosts == nil:
		return nil, errors.New(`not a snapshot, which is an object with "schema_version" and "hosts"`)
	}
	if err := (jsonlimit.Limits{Elements: maxSnapshotElements, Members: maxSnapshotMembers}).Check(text); err != nil {
		return nil, fmt.Errorf("the snapshot holds more than a cluster would: %w", err)
	}
	snapshot := new(Snapshot)
	if err := json.Unmarshal(text, snapshot); err != nil {
		return nil, fmt.Errorf("the snapshot is damaged: %w", err)
	}
	return snapshot, nil
}
