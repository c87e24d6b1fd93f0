package node

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"
)

// Node is one machine of a lab.
type Node struct {
	// Name is both the hostname and the Node's name: node1, node2 and so on.
	Name         string
	IP           string
	ControlPlane bool

	lab    *Lab
	number int
	dir    string
	boot   atomic.Pointer[boot]
}

// boot is a node's life from power on to power off.
type boot struct {
	init    atomic.Int64  // the node's PID 1, as this machine numbers it
	wrapper *os.Process   // its death takes the whole node along
	off     chan struct{} // closed once offAt and err are set
	offAt   time.Time
	err     error
}

// bootScript runs in mount and PID namespaces of its own, which take every
// mount and process with them when it ends.
const bootScript = `
for group in $CGROUPS; do mkdir -p "$group"; echo 0 >"$group/cgroup.procs"; done
mount -t tmpfs run /run
mount -t overlay overlay -o "lowerdir=$LOWER,upperdir=upper,workdir=work" root
systemd-nspawn --network-namespace-path=/proc/1/fd/3 "$@"
`

// Boot powers the node on and waits until systemd takes commands. Kubernetes
// follows a few seconds later; see [Lab.WaitReady].
func (n *Node) Boot(t testing.TB) {
	t.Helper()
	if n.Running() {
		t.Fatalf("%s is already on", n.Name)
	}
	console, err := os.OpenFile(filepath.Join(n.dir, "console.log"), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o644)
	check(t, err)
	defer func() { check(t, console.Close()) }()
	ns, err := n.plugIn()
	check(t, err)

	args := []string{
		"--mount", "--pid", "--kill-child", "--mount-proc", "sh", "-ec", bootScript, "sh",
		"--boot", "--directory=root", "--machine=" + n.Name, "--register=no", "--keep-unit", "--console=read-only",
		"--resolv-conf=off", "--timezone=off", "--link-journal=no", "--capability=all",
		// Nothing in the node gets at the real machine's power, clock or kernel.
		"--drop-capability=CAP_SYS_BOOT,CAP_SYS_TIME,CAP_SYS_MODULE,CAP_SYS_RAWIO",
	}
	for _, folder := range plainFolders {
		args = append(args, "--bind="+n.HostPath(folder)+":"+folder)
	}
	group := filepath.Join(filepath.Base(n.lab.dir), n.Name)
	cmd := exec.Command("unshare", args...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = n.dir, console, console
	cmd.ExtraFiles = []*os.File{ns.file}
	cmd.Env = []string{
		"PATH=" + defaultPath, "SYSTEMD_NSPAWN_API_VFS_WRITABLE=network", "SYSTEMD_SECCOMP=0",
		"LOWER=" + n.lab.kubernetes + ":" + n.lab.debian, "CGROUPS=" + strings.Join(cgroups(group), " "),
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL, Setsid: true}
	check(t, cmd.Start())

	b := &boot{wrapper: cmd.Process, off: make(chan struct{})}
	n.boot.Store(b)
	go func() {
		_ = cmd.Wait() // A killed node has no status worth reading.
		b.offAt = time.Now()
		b.err = errors.Join(n.lab.net.ip("link delete "+n.Name), ns.file.Close(), removeCgroups(group))
		close(b.off)
	}()

	Eventually(t, n.Name+" boots", func() error {
		if !n.Running() {
			log, _ := os.ReadFile(console.Name())
			t.Fatalf("%s did not boot:\n%s", n.Name, log)
		}
		pid, err := descendant(cmd.Process.Pid, "sh", "systemd-nspawn", "systemd")
		if err != nil {
			return err
		}
		b.init.Store(int64(pid))
		_, err = n.Run("systemctl", "is-active", "multi-user.target")
		return err
	})
}

// descendant follows a line of children with the given names.
func descendant(pid int, names ...string) (int, error) {
	if len(names) == 0 {
		return pid, nil
	}
	children, err := os.ReadFile(fmt.Sprintf("/proc/%d/task/%[1]d/children", pid))
	if err != nil {
		return 0, err
	}
	for child := range strings.FieldsSeq(string(children)) {
		name, _ := os.ReadFile("/proc/" + child + "/comm") // It may have ended already.
		if id, err := strconv.Atoi(child); err == nil && strings.TrimSpace(string(name)) == names[0] {
			return descendant(id, names[1:]...)
		}
	}
	return 0, fmt.Errorf("%s has not started", names[0])
}

// Running reports whether the node has power.
func (n *Node) Running() bool {
	b := n.boot.Load()
	if b == nil {
		return false
	}
	select {
	case <-b.off:
		return false
	default:
		return true
	}
}

// WaitOff waits for the node to stop by itself, and returns when it did. A
// reboot also ends here, and the test boots the node again.
func (n *Node) WaitOff(t testing.TB) time.Time {
	t.Helper()
	b := n.boot.Load()
	select {
	case <-b.off:
		check(t, b.err)
	case <-time.After(Patience):
		t.Fatalf("%s is still on after %v", n.Name, Patience)
	}
	return b.offAt
}

// Kill ends every process of the node at once. Unlike a real loss of power,
// it keeps writes that were not yet synced.
func (n *Node) Kill(t testing.TB) {
	t.Helper()
	if !n.Running() {
		return
	}
	b := n.boot.Load()
	// The script is PID 1 of the outer namespace: once it is reaped, all else has gone.
	victim := b.wrapper
	if pid, err := descendant(victim.Pid, "sh"); err == nil {
		victim, err = os.FindProcess(pid)
		check(t, err)
	}
	if err := victim.Kill(); !errors.Is(err, os.ErrProcessDone) {
		check(t, err)
	}
	n.WaitOff(t)
}

// Run runs a command in the node as root, and returns its standard output.
// kubectl works there, as an administrator.
func (n *Node) Run(argv ...string) (string, error) { return n.RunWith(nil, argv...) }

// RunWith is Run with standard input.
func (n *Node) RunWith(stdin io.Reader, argv ...string) (string, error) {
	if !n.Running() {
		return "", fmt.Errorf("%s is off", n.Name)
	}
	pid := n.boot.Load().init.Load()
	cmd := exec.Command("nsenter", append([]string{
		"--target", strconv.FormatInt(pid, 10), "--mount", "--pid", "--net", "--uts", "--ipc", "--root", "--wd", "--",
		// Should the PID have passed to another process, a "poweroff" must not run in its namespaces.
		"sh", "-ec", `read -r mark <` + markFile + `; [ "$mark" = "$0" ]; exec "$@"`, n.dir,
	}, argv...)...)
	cmd.Env = []string{"PATH=" + defaultPath, "HOME=/root", "KUBECONFIG=/etc/kubernetes/admin.kubeconfig"}
	cmd.Stdin = stdin
	return output(cmd)
}

// Must is Run that fails the test on an error.
func (n *Node) Must(t testing.TB, argv ...string) string {
	t.Helper()
	out, err := n.Run(argv...)
	check(t, err)
	return out
}

// WriteFile writes a file in the running node, and the folders above it.
func (n *Node) WriteFile(t testing.TB, path string, data []byte, mode fs.FileMode) {
	t.Helper()
	_, err := n.RunWith(bytes.NewReader(data), "install", "-D", fmt.Sprintf("--mode=%o", mode), "/dev/stdin", path)
	check(t, err)
}

// CopyFile copies a file of this machine into the running node, with its mode.
func (n *Node) CopyFile(t testing.TB, source, path string) {
	t.Helper()
	info, err := os.Stat(source)
	check(t, err)
	data, err := os.ReadFile(source)
	check(t, err)
	n.WriteFile(t, path, data, info.Mode().Perm())
}

// Journal returns the node's log over all boots, whether it is on or off. The
// arguments are journalctl's, such as "--unit=lastcall".
func (n *Node) Journal(args ...string) (string, error) {
	return output(exec.Command("journalctl", append([]string{
		"--directory=" + n.HostPath("/var/log/journal"), "--no-pager", "--no-hostname", "--output=short-precise",
	}, args...)...))
}

// APIServer returns the URL by which programs on the node reach Kubernetes: a
// control plane's own server, and for a worker whichever one is up.
func (n *Node) APIServer() string {
	if n.ControlPlane {
		return "https://" + n.IP + ":6443"
	}
	return "https://" + anyAPIServer
}
