package filecopy

import (
	"io/fs"
	"testing"
)

func TestModesFromWindows(t *testing.T) {
	for name, c := range map[string]struct {
		mode       fs.FileMode
		ownContent bool
		want       fs.FileMode
	}{
		"file":              {0o666, true, 0o644},
		"read-only file":    {0o444, true, 0o444},
		"customised folder": {fs.ModeDir | 0o555, true, fs.ModeDir | 0o755},
		"OneDrive file":     {fs.ModeIrregular | 0o666, true, 0o644},
		"OneDrive folder":   {fs.ModeIrregular | fs.ModeDir | 0o555, true, fs.ModeDir | 0o755},
		"junction":          {fs.ModeIrregular | 0o666, false, fs.ModeIrregular | 0o644},
		"link":              {fs.ModeSymlink | 0o666, false, fs.ModeSymlink | 0o644},
	} {
		if got := modeFromWindows(c.mode, func() bool { return c.ownContent }); got != c.want {
			t.Errorf("a %s is sent as %v, want %v", name, got, c.want)
		}
		if c.want.IsRegular() && !isFile(c.mode) {
			t.Errorf("a %s would be taken for changed once it is open", name)
		}
	}
}
