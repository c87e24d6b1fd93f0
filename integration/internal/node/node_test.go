//go:build e2e

package node_test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/lastcall-project/lastcall/integration/internal/node"
)

const web = `
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: web}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      terminationGracePeriodSeconds: 1
      containers:
      - {name: web, image: "lastcall.test/busybox:1", command: [httpd, -f, -p, "8080", -h, /etc]}
---
apiVersion: v1
kind: Service
metadata: {name: web}
spec: {selector: {app: web}, ports: [{port: 80, targetPort: 8080}]}
`

// TestSeveralNodes proves the rig itself. The scenarios use one node, so it is not part of "make e2e".
func TestSeveralNodes(t *testing.T) {
	lab := node.Start(t, node.Options{ControlPlanes: 3, Workers: 1})
	lab.Apply(t, web)
	podsReachEachOther := func() {
		t.Helper()
		node.Eventually(t, "the first pod reaches every pod and the Service", func() error {
			pods := lab.WaitPods(t, "default", "app=web", len(lab.Nodes))
			script := "timeout 5 wget -qO- web/hostname"
			for _, pod := range pods {
				script += fmt.Sprintf(" && timeout 5 wget -qO- %s:8080/hostname | grep -x %s", pod.Status.PodIP, pod.Name)
			}
			_, err := lab.Kubectl("", "exec", pods[0].Name, "--", "sh", "-c", script)
			return err
		})
	}
	podsReachEachOther()

	first := lab.Nodes[0]
	if _, err := first.Run("getent", "hosts", "example.test"); err == nil {
		t.Error("a name outside the cluster was resolved")
	}
	first.WriteFile(t, "/root/kept", []byte("kept"), 0o600)
	first.Must(t, "systemctl", "poweroff")
	first.WaitOff(t)
	if log, err := first.Journal(); err != nil || !strings.Contains(log, "poweroff.target") {
		t.Errorf("the journal shows no power-off (error %v)", err)
	}
	if data, err := os.ReadFile(first.HostPath("/root/kept")); string(data) != "kept" {
		t.Errorf("the disk holds %q (error %v)", data, err)
	}
	// Two of three members are a quorum.
	lab.Apply(t, "{apiVersion: v1, kind: ConfigMap, metadata: {name: written}}")

	worker := lab.Nodes[3]
	worker.Kill(t)
	first.Boot(t)
	worker.Boot(t)
	lab.WaitReady(t)
	podsReachEachOther()
}
