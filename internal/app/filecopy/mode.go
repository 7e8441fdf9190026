package filecopy

import "io/fs"

// isFile reports whether a mode may be an ordinary file's. On Windows, one that a filter such as OneDrive
// stores is irregular.
func isFile(mode fs.FileMode) bool { return mode.Type()&^fs.ModeIrregular == 0 }

// modeFromWindows returns what is sent for a mode that Go has made up on Windows. It stays irregular only for
// a reparse point that has no content of its own, such as a junction, which Go never calls a folder.
func modeFromWindows(mode fs.FileMode, hasOwnContent func() bool) fs.FileMode {
	if mode.IsDir() {
		return fs.ModeDir | 0o755 // its read-only mark only tells Explorer that it is customised
	}
	if mode&fs.ModeIrregular != 0 && hasOwnContent() {
		mode &^= fs.ModeIrregular
	}
	return mode &^ 0o022
}
