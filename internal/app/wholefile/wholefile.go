// Package wholefile replaces a file in one step, so that it has either its old content or all of the new.
// Its functions are safe for concurrent use.
package wholefile

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

// Check returns the error that [Write] would meet at its start, and leaves nothing behind.
func Check(path string) error {
	draft, _, err := begin(path)
	if err != nil {
		return err
	}
	return errors.Join(draft.Close(), os.Remove(draft.Name()))
}

// Write creates or replaces a file. It follows a symbolic link to one, and keeps its permissions.
func Write(path string, content []byte) error {
	draft, target, err := begin(path)
	if err != nil {
		return err
	}
	_, err = draft.Write(content)
	if err = errors.Join(err, draft.Sync(), draft.Close()); err == nil {
		err = os.Rename(draft.Name(), target)
	}
	if err != nil {
		return errors.Join(fmt.Errorf("write %s: %w", path, err), os.Remove(draft.Name()))
	}
	return nil
}

// begin creates an empty file beside the one that path leads to.
func begin(path string) (draft *os.File, target string, err error) {
	target = path
	old, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
	case err != nil:
		return nil, "", err
	case !old.Mode().IsRegular():
		return nil, "", fmt.Errorf("%s isn't a regular file", path)
	default:
		if target, err = filepath.EvalSymlinks(path); err != nil {
			return nil, "", err
		}
	}
	draft, err = os.OpenFile(filepath.Join(filepath.Dir(target), ".darter-"+rand.Text()), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return nil, "", fmt.Errorf("write %s: %w", path, errors.Unwrap(err)) // without the draft's name
	}
	if old != nil {
		if err := draft.Chmod(old.Mode().Perm()); err != nil {
			return nil, "", errors.Join(err, draft.Close(), os.Remove(draft.Name()))
		}
	}
	return draft, target, nil
}
