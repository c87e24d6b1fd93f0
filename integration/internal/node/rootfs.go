package node

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

const (
	debianSuite       = "bookworm"
	kubernetesVersion = "1.34.3"
)

var (
	debianPackages = []string{
		"systemd", "systemd-sysv", "dbus", "procps",
		"containerd", "runc", "containernetworking-plugins", "iptables", "conntrack", "iproute2",
		"etcd-server", "nut-client",
	}
	kubernetesPrograms = []string{
		"kube-apiserver", "kube-controller-manager", "kube-scheduler", "kube-proxy", "kubelet", "kubectl",
	}
)

func debianMirror() string {
	return cmp.Or(os.Getenv("LASTCALL_DEBIAN_MIRROR"), "http://deb.debian.org/debian")
}

// debianRoot returns the bottom layer of every node's disk.
func debianRoot() (string, error) {
	return cached("debian", append([]string{debianSuite}, debianPackages...), func(dir string) error {
		// In a mount namespace, a build that is interrupted leaves nothing mounted. In memory,
		// dpkg's thousands of syncs cost nothing.
		const script = `mount -t tmpfs -o mode=755 build "$1/build"
			debootstrap --variant=minbase --include="$2" "$3" "$1/build" "$4"
			cd "$1/build"
			rm -rf var/cache/apt/archives/*.deb usr/share/doc usr/share/man usr/share/locale
			cp -ax . "$1"`
		build := filepath.Join(dir, "build")
		if err := os.Mkdir(build, 0o755); err != nil {
			return err
		}
		err := run("unshare", "--mount", "--pid", "--kill-child", "sh", "-ec", script, "sh",
			dir, strings.Join(debianPackages, ","), debianSuite, debianMirror())
		return errors.Join(err, os.Remove(build))
	})
}

// kubernetesRoot returns the layer that holds Kubernetes's programs.
func kubernetesRoot() (string, error) {
	return cached("kubernetes", slices.Concat([]string{kubernetesVersion}, kubernetesPrograms), func(dir string) error {
		prefix, bin := filepath.Join(dir, "conda"), filepath.Join(dir, "usr/local/bin")
		err := run("micromamba", "create", "--quiet", "--yes", "--prefix", prefix, "--channel", "conda-forge",
			"kubernetes-server="+kubernetesVersion, "kubernetes-node="+kubernetesVersion, "kubernetes-client="+kubernetesVersion)
		if err != nil {
			return err
		}
		if err := os.MkdirAll(bin, 0o755); err != nil {
			return err
		}
		for _, program := range kubernetesPrograms {
			if err := os.Rename(filepath.Join(prefix, "bin", program), filepath.Join(bin, program)); err != nil {
				return err
			}
		}
		return os.RemoveAll(prefix)
	})
}
