package setup

import (
	"strings"
	"testing"
)

func TestAdviceOnSettingsThatWouldNotWork(t *testing.T) {
	d := newDesk(t)
	const (
		head    = "apiVersion: v1alpha1\nkind: Config\nkubernetes: {kubeconfig: k}\n"
		primary = "ups: [{address: ups@127.0.0.1, username: u, password: hunter2, role: primary"
	)
	d.write("unsound.yaml", head+primary+"}]\nstateDir: /var/lib/lastcall2\nhost: {driver: command, command: [/bin/true]}\n"+
		"notify: {command: [/bin/true]}\n---\n{apiVersion: v1alpha1, kind: Hook, name: flush, command: {do: {command: [sync]}}}\n")
	d.write("sound.yaml", head+primary+", id: rack, shutdownReturn: 3m}]\n")
	unsound := d.init(0, "--config", "unsound.yaml", "--talos", "--dir", "a")
	sound := d.init(0, "--config", "sound.yaml", "--talos", "--dir", "b")
	for _, advice := range []string{"Set ups[].id", "cycle its outlets", "CANNOT STOP A TALOS NODE", "remove stateDir", "notify.command", "hook flush"} {
		d.contains(unsound, advice)
		if strings.Contains(sound, advice) {
			t.Errorf("needless advice %q in:\n%s", advice, sound)
		}
	}
}

func TestMachineWithoutKubePrism(t *testing.T) {
	d := newDesk(t)
	d.write("worker.yaml", `machine:
  features:
    kubePrism: {enabled: false, port: 7445}
---
apiVersion: v1alpha1
kind: ExtensionServiceConfig
name: nut-client
configFiles:
  - {mountPath: /usr/local/etc/nut/upsmon.conf, content: MONITOR ups@nas 1 monuser hunter2 secondary}
`)
	d.contains(d.init(2, "--from", "worker.yaml"), "turns KubePrism off", "--server")
	d.contains(d.init(0, "--from", "worker.yaml", "--server", "https://10.0.0.1:6443"), "--server https://10.0.0.1:6443 --talos --apply")
}
