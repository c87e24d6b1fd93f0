package node

import (
	"bytes"
	"embed"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"text/template"
)

//go:embed files
var files embed.FS

// plainFolders are mounted from beside the overlay, since containerd and the
// kubelet cannot work on one and the test reads the others as they change.
var plainFolders = []string{"/var/lib/containerd", "/var/lib/kubelet", "/var/log/journal", "/var/log/pods", volumesDir}

const (
	volumesDir = "/srv/volumes"
	markFile   = "/etc/lastcall-test-node"
)

var (
	nodeUnits         = []string{"kubelet", "kube-proxy"}
	controlPlaneUnits = []string{"etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler"}
	// These would reach for the real machine's kernel or disks, or for a network that is not there.
	maskedUnits = []string{
		"systemd-sysctl.service", "systemd-modules-load.service", "systemd-binfmt.service", "systemd-pstore.service",
		"proc-sys-fs-binfmt_misc.automount", "console-getty.service",
		"apt-daily.timer", "apt-daily-upgrade.timer", "e2scrub_all.timer", "e2scrub_reap.service", "fstrim.timer",
	}
)

// HostPath returns where a file that the node wrote lies on this machine, to
// be read even while the node is off. Symbolic links are not resolved.
func (n *Node) HostPath(path string) string {
	for _, folder := range plainFolders {
		if path == folder || strings.HasPrefix(path, folder+"/") {
			return filepath.Join(n.dir, "plain", path)
		}
	}
	return filepath.Join(n.dir, "upper", path)
}

// makeDisk writes what sets this node apart from the shared root.
func (n *Node) makeDisk(t testing.TB) {
	for _, dir := range []string{"work", "root"} {
		check(t, os.MkdirAll(filepath.Join(n.dir, dir), 0o755))
	}
	for _, folder := range plainFolders {
		check(t, os.MkdirAll(n.HostPath(folder), 0o755))
	}
	n.renderFiles(t)

	l, serving := n.lab, n.serving(t)
	for path, data := range map[string][]byte{
		"/etc/hostname":                    []byte(n.Name + "\n"),
		markFile:                           []byte(n.dir + "\n"),
		"/etc/machine-id":                  fmt.Appendf(nil, "%032x\n", n.number),
		"/etc/kubernetes/ca.crt":           l.ca.certPEM,
		"/etc/kubernetes/serving.crt":      serving.certPEM,
		"/etc/kubernetes/serving.key":      serving.keyPEM,
		"/etc/kubernetes/admin.crt":        l.admin.certPEM,
		"/etc/kubernetes/admin.key":        l.admin.keyPEM,
		"/etc/kubernetes/accounts.key":     l.accounts.keyPEM,
		"/etc/kubernetes/admin.kubeconfig": l.kubeconfig(t, n.APIServer(), l.admin.login()),
		"/etc/kubernetes/node.kubeconfig":  l.kubeconfig(t, n.APIServer(), l.user(t, "system:node:"+n.Name, "system:nodes").login()),
	} {
		check(t, writeFile(n.HostPath(path), data, 0o644))
	}

	link := func(target, name string) {
		path := n.HostPath("/etc/systemd/system/" + name)
		check(t, os.MkdirAll(filepath.Dir(path), 0o755))
		check(t, os.RemoveAll(path))
		check(t, os.Symlink(target, path))
	}
	for _, unit := range nodeUnits {
		link("../"+unit+".service", "multi-user.target.wants/"+unit+".service")
	}
	for _, unit := range controlPlaneUnits {
		if n.ControlPlane {
			link("../"+unit+".service", "multi-user.target.wants/"+unit+".service")
		} else {
			link("/dev/null", unit+".service")
		}
	}
	for _, unit := range maskedUnits {
		link("/dev/null", unit)
	}
}

// renderFiles fills in the templates under files/, which mirrors the node's root.
func (n *Node) renderFiles(t testing.TB) {
	var etcdPeers []string
	for _, peer := range n.lab.Nodes {
		if peer.ControlPlane {
			etcdPeers = append(etcdPeers, fmt.Sprintf("%s=http://%s:2380", peer.Name, peer.IP))
		}
	}
	values := struct {
		Name, IP, Gateway, NodePodRange, PodRange, ServiceRange, EtcdPeers, Sandbox string
		Elect                                                                       bool
		Nodes                                                                       []*Node
	}{
		n.Name, n.IP, Gateway, n.podRange(), podRange, serviceRange, strings.Join(etcdPeers, ","), Busybox.Name,
		len(etcdPeers) > 1, n.lab.Nodes,
	}
	check(t, fs.WalkDir(files, "files", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		tmpl, err := template.ParseFS(files, path)
		if err != nil {
			return err
		}
		var text bytes.Buffer
		if err := tmpl.Execute(&text, values); err != nil {
			return err
		}
		mode := fs.FileMode(0o644)
		if bytes.HasPrefix(text.Bytes(), []byte("#!")) {
			mode = 0o755
		}
		return writeFile(n.HostPath(strings.TrimPrefix(path, "files")), text.Bytes(), mode)
	}))
}
