package filecopy

import (
	"os"
	"sync"
)

const (
	// fewEntries is the most that a transfer syncs singly. Syncing a whole file system
	// costs one wait for the disk, but also waits for what other programs wrote.
	fewEntries = 16
	// parallelSyncs lets a journal or a server take several files in one go.
	parallelSyncs = 16
)

// syncsTogether reports whether a transfer should sync a file's whole file system.
func syncsTogether(m *manifest, file *os.File) bool {
	return len(m.entries) > fewEntries && canSyncFileSystem(file)
}

// syncDrafts puts a batch on disk.
func syncDrafts(m *manifest, batch []*draft) error {
	var syncs sync.WaitGroup
	errs, places := make([]error, len(batch)), make(chan struct{}, parallelSyncs)
	covered := make(map[uint64]bool) // by device
	for i, d := range batch {
		switch {
		case covered[d.device]:
		case syncsTogether(m, d.File):
			covered[d.device], errs[i] = true, syncFileSystem(d.File)
		default:
			places <- struct{}{}
			syncs.Go(func() {
				errs[i] = d.Sync()
				<-places
			})
		}
	}
	syncs.Wait()
	for i, err := range errs {
		if err != nil {
			return fileError("sync", m.path(batch[i].entry), err)
		}
	}
	return nil
}
