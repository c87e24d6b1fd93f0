package rig

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
)

// Upsmon is NUT's real client, with a folder of its own that it may write to.
type Upsmon struct {
	Dir     string
	program string
}

// NewUpsmon makes the folder. It starts nothing.
func NewUpsmon() (u *Upsmon, err error) {
	u = &Upsmon{}
	if u.program, err = Find("upsmon"); err != nil {
		return nil, err
	}
	if u.Dir, err = os.MkdirTemp("", "upsmon"); err != nil {
		return nil, err
	}
	if os.Geteuid() == 0 && filepath.Dir(u.program) == ToolsDir() {
		// The user that it runs as cannot look into root's cache.
		for _, folder := range []string{"debian/nut-client", "bin"} {
			if err := os.CopyFS(filepath.Join(u.Dir, folder), os.DirFS(filepath.Join(ToolsDir(), "..", folder))); err != nil {
				return nil, err
			}
		}
		u.program = filepath.Join(u.Dir, "bin", "upsmon")
	}
	return u, os.Chmod(u.Dir, 0o777)
}

// Command runs upsmon with that configuration. It is never run as root, which
// would use this machine's pid file.
func (u *Upsmon) Command(configuration string, args ...string) (*exec.Cmd, error) {
	file, err := os.CreateTemp(u.Dir, "*.conf")
	if err != nil {
		return nil, err
	}
	closeQuietly(file)
	argv := append([]string{u.program, "-f", file.Name()}, args...)
	if os.Geteuid() == 0 {
		argv = append([]string{"setpriv", "--reuid=65534", "--regid=65534", "--clear-groups", "--pdeathsig=keep"}, argv...)
	}
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Env = []string{"PATH=" + u.Dir} // No wall is found there, so nobody is told of a shutdown.
	if err := os.Chmod(file.Name(), 0o644); err != nil {
		return nil, err
	}
	return cmd, os.WriteFile(file.Name(), []byte(configuration), 0)
}

// StartSecondary polls each second. shutdown is a shell command that must be harmless.
func (u *Upsmon) StartSecondary(ups *UPS, shutdown string, finalDelay int) (*Process, error) {
	cmd, err := u.Command(fmt.Sprintf("MONITOR %s 1 %s %s secondary\nSHUTDOWNCMD %q\nPOLLFREQ 1\nPOLLFREQALERT 1\nFINALDELAY %d\n",
		ups.Address(), NUTUser, NUTPassword, shutdown, finalDelay), "-F", "-p")
	if err != nil {
		return nil, err
	}
	return StartProcess(cmd, filepath.Join(u.Dir, "upsmon.log"))
}

// Close removes the folder.
func (u *Upsmon) Close() error { return os.RemoveAll(u.Dir) }
