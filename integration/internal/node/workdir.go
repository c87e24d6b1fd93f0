package node

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// makeWorkDir makes the folder for the nodes' disks, locked for as long as the
// lab lives. It first removes what labs that were killed have left.
func (l *Lab) makeWorkDir(t testing.TB) {
	labs, err := cacheDir("labs")
	check(t, err)
	// Without this lock, a lab between making its folder and locking it would look dead.
	sweeping, err := lockFile(labs+".lock", unix.LOCK_EX)
	check(t, err)
	defer func() { check(t, sweeping.Close()) }()

	others, err := filepath.Glob(filepath.Join(labs, "lastcall-*"))
	check(t, err)
	for _, other := range others {
		if lock, err := lockFile(filepath.Join(other, "lock"), unix.LOCK_EX|unix.LOCK_NB); err == nil {
			if err := errors.Join(removeLab(other), lock.Close()); err != nil {
				t.Logf("cannot remove an earlier lab: %v", err)
			}
		}
	}

	l.dir, err = os.MkdirTemp(labs, "lastcall-")
	check(t, err)
	lock, err := lockFile(filepath.Join(l.dir, "lock"), unix.LOCK_EX)
	check(t, err)
	t.Cleanup(func() { check(t, errors.Join(removeLab(l.dir), lock.Close())) })
}

func removeLab(dir string) error {
	if err := removeCgroups(filepath.Base(dir)); err != nil {
		return err
	}
	return os.RemoveAll(dir)
}

// cgroups returns a group's folder in each hierarchy that systemd tracks processes in.
func cgroups(name string) []string {
	var dirs []string
	for _, hierarchy := range []string{"/sys/fs/cgroup", "/sys/fs/cgroup/systemd", "/sys/fs/cgroup/unified"} {
		if _, err := os.Stat(filepath.Join(hierarchy, "cgroup.procs")); err == nil {
			dirs = append(dirs, filepath.Join(hierarchy, name))
		}
	}
	return dirs
}

func removeCgroups(name string) error {
	var dirs []string
	for _, top := range cgroups(name) {
		err := filepath.WalkDir(top, func(path string, entry fs.DirEntry, err error) error {
			if err == nil && entry.IsDir() {
				dirs = append(dirs, path)
			}
			return err
		})
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	deadline := time.Now().Add(30 * time.Second)
	for _, dir := range slices.Backward(dirs) {
		err := os.Remove(dir)
		// A group stays busy for a moment after its last process has gone.
		for errors.Is(err, unix.EBUSY) && time.Now().Before(deadline) {
			time.Sleep(pollInterval)
			err = os.Remove(dir)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
