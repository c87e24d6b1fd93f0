//go:build e2e

package e2e

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/lastcall-project/lastcall/integration/internal/node"
	"github.com/lastcall-project/lastcall/integration/internal/release"
	"github.com/lastcall-project/lastcall/integration/internal/rig"
)

const packagedWorkload = `
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 2
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec: {containers: [{name: web, image: "lastcall.test/busybox:1"}]}
`

const packagedConfig = `apiVersion: v1alpha1
kind: Config
ups: [{address: "ups@%s", username: %s, password: %s, role: primary}]
kubernetes: {kubeconfig: /etc/lastcall/kubeconfig}
prepare: {onBattery: 1s}
restore: {onMains: 2s}
host: {powerDownFlag: /etc/killpower}
---
apiVersion: v1alpha1
kind: Hook
name: web
scale:
  targets: {apiVersion: apps/v1, kind: Deployment, namespaces: [default]}
`

// installation is a real node on which lastcall comes and goes.
type installation struct {
	t      *testing.T
	lab    *node.Lab
	node   *node.Node
	nut    *rig.NUT
	config string
}

func (i installation) shell(script string) string {
	i.t.Helper()
	return strings.TrimSpace(i.node.Must(i.t, "sh", "-ec", script))
}

func (i installation) expect(script, want string) {
	i.t.Helper()
	if got := i.shell(script); got != want {
		i.t.Fatalf("%s: got %q, want %q", script, got, want)
	}
}

func (i installation) await(script, want string) {
	i.t.Helper()
	node.Eventually(i.t, script+" prints "+want, func() error {
		if got, err := i.node.Run("sh", "-ec", script); strings.TrimSpace(got) != want {
			return errors.Join(err, fmt.Errorf("it prints %q", got))
		}
		return nil
	})
}

func (i installation) awaitPhase(want string) {
	i.t.Helper()
	node.Eventually(i.t, "the phase is "+want, func() error {
		if got, err := i.node.Phase(); got != want {
			return errors.Join(err, fmt.Errorf("it is %q", got))
		}
		return nil
	})
}

func (i installation) hold() {
	i.t.Helper()
	rig.Check(i.t, i.nut.UPS(0).SetStatus("OB DISCHRG"))
	i.awaitPhase("holding")
	i.lab.WaitPods(i.t, "default", "app=web", 0)
}

// runOutBattery ends with the node off, and mains back with upsd restarted.
func (i installation) runOutBattery() {
	i.t.Helper()
	rig.Check(i.t, i.nut.UPS(0).SetStatus("OB LB"))
	i.node.WaitOff(i.t)
	if _, err := os.Stat(i.node.HostPath("/etc/killpower")); err != nil {
		i.t.Errorf("the unit's sandbox kept the primary from writing its flag: %v", err)
	}
	rig.Check(i.t, i.nut.UPS(0).SetStatus("OL CHRG"))
	rig.Check(i.t, i.nut.Restart())
}

func (i installation) expectRestored() {
	i.t.Helper()
	i.awaitPhase("watching")
	i.lab.WaitPods(i.t, "default", "app=web", 2)
	i.expect(`kubectl get nodes,deployments -o yaml | grep -c -e undo.lastcall -e 'unschedulable: true' || true`, "0")
	i.expect("test -e /etc/killpower || echo gone", "gone")
}

// installFromClone does what the manual says, with DESTDIR because the node has no Go.
func (i installation) installFromClone() {
	i.t.Helper()
	checkout, err := release.Checkout()
	rig.Check(i.t, err)
	work := i.t.TempDir()
	build := exec.CommandContext(i.t.Context(), "sh", "-ec", `git clone --quiet "file://$0" lastcall
make -C lastcall
make -C lastcall install DESTDIR="$PWD/root"
tar -C root -cf root.tar usr/local`, checkout)
	build.Dir = work
	if output, err := build.CombinedOutput(); err != nil {
		i.t.Fatalf("building from a clone: %v\n%s", err, output)
	}
	i.node.CopyFile(i.t, filepath.Join(work, "root.tar"), "/root/root.tar")
	i.shell("tar -C / -xf /root/root.tar; systemctl daemon-reload")
}

func TestInstalledFromTheDebAndThenFromAClone(t *testing.T) {
	t.Parallel()
	deb, err := release.File("lastcall_*_ARCH.deb")
	rig.Check(t, err)
	i := installation{t: t, lab: node.Start(t, node.Options{}), nut: rig.NewNUT(t, rig.NUTOptions{})}
	i.node = i.lab.Nodes[0]
	i.config = fmt.Sprintf(packagedConfig, i.lab.Forward(t, i.nut.HostPort()), rig.NUTAdmin, rig.NUTAdminPassword)
	i.lab.Apply(t, packagedWorkload)
	const mainPID = "systemctl show --value -p MainPID lastcall"

	t.Log("a first install starts nothing")
	i.node.CopyFile(t, deb, "/root/lastcall.deb")
	i.shell("dpkg -i /root/lastcall.deb")
	i.expect(mainPID, "0")
	i.expect("systemd-analyze verify --man=no lastcall.service 2>&1 | grep lastcall || true", "")
	i.node.StartLastcall(t, i.config)
	i.lab.WaitPods(t, "default", "app=web", 2)

	pid := i.shell(mainPID)
	const bootID = "/proc/sys/kernel/random/boot_id"
	i.expect("nsenter --mount --target "+pid+" cat "+bootID, i.shell("cat "+bootID))

	t.Log("a reload keeps the process")
	i.shell("systemctl reload lastcall")
	i.await("journalctl -u lastcall | grep -c 'lastcall has started'", "2")
	i.await("systemctl is-active lastcall", "active")
	i.expect(mainPID, pid)

	t.Log("an upgrade in mid-run loses nothing")
	i.hold()
	i.shell("dpkg -i /root/lastcall.deb")
	if now := i.shell(mainPID); now == pid || now == "0" {
		t.Fatalf("the upgrade did not restart the service: PID %s, then %s", pid, now)
	}
	i.awaitPhase("holding")

	t.Log("the node powers off, and the service outlasts the kubelet")
	i.runOutBattery()
	journal, err := i.node.Journal("--output=cat", "--identifier=systemd")
	rig.Check(t, err)
	if kubelet := strings.LastIndex(journal, "Stopped kubelet.service"); kubelet < 0 || kubelet > strings.LastIndex(journal, "Stopping lastcall.service") {
		t.Errorf("lastcall was not stopped after the kubelet:\n%s", journal)
	}
	i.node.Boot(t)
	i.lab.WaitReady(t)
	i.expectRestored()

	t.Log("a purge in mid-run keeps what the next installation needs to undo it")
	i.hold()
	i.shell("dpkg --purge lastcall; test -s " + node.JournalFile + "; test -s " + node.ConfigFile)
	i.expect(mainPID, "0")
	rig.Check(t, i.nut.UPS(0).SetStatus("OL"))
	i.installFromClone()
	i.shell("systemctl enable --now lastcall")
	i.expect("readlink /proc/$("+mainPID+")/exe", "/usr/local/bin/lastcall")
	i.expectRestored()

	t.Log("with logind dead, PID 1 stops the node")
	i.shell("systemctl mask --runtime --now systemd-logind")
	i.runOutBattery()
}
