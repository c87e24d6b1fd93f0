//go:build e2e

package e2e

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/lastcall-project/lastcall/integration/internal/node"
	"github.com/lastcall-project/lastcall/integration/internal/rig"
)

// guardWithOwnUPS starts lastcall on a node, with a UPS that feeds no other.
func guardWithOwnUPS(t *testing.T, lab *node.Lab, n *node.Node, hooks string) *rig.UPS {
	t.Helper()
	nut := rig.NewNUT(t, rig.NUTOptions{})
	n.InstallLastcall(t, fmt.Sprintf(`
apiVersion: v1alpha1
kind: Config
ups: [{address: "ups@%s"}]
kubernetes: {kubeconfig: %s}
prepare: {onBattery: 1s, runtimeBelow: off}
restore: {onMains: 1s}
---
%s`, lab.Forward(t, nut.HostPort()), node.KubeconfigFile, hooks))
	return nut.UPS(0)
}

func awaitNodePhase(t *testing.T, n *node.Node, want string) {
	t.Helper()
	node.Eventually(t, n.Name+" is "+want, func() error {
		if got, err := n.Phase(); got != want {
			return fmt.Errorf("it is %q (error %w)", got, err)
		}
		return nil
	})
}

func awaitLogLine(t *testing.T, n *node.Node, words ...string) {
	t.Helper()
	node.Eventually(t, fmt.Sprintf("%s logs %q", n.Name, words), func() error {
		log, err := n.Journal("--unit=lastcall")
		if err != nil {
			return err
		}
		for line := range strings.Lines(log) {
			if !slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(line, word) }) {
				return nil
			}
		}
		return errors.New("no such line")
	})
}

// guardApart guards a control plane and a worker so that the worker can leave alone.
func guardApart(t *testing.T, lab *node.Lab, hooks string) (controlPlane, worker *rig.UPS) {
	t.Helper()
	const label = `{"metadata": {"labels": {"node-role.kubernetes.io/control-plane": ""}}}`
	rig.Check(t, lab.Client.Patch(t.Context(), "/api/v1/nodes/"+lab.Nodes[0].Name, label))
	controlPlane, worker = guardWithOwnUPS(t, lab, lab.Nodes[0], hooks), guardWithOwnUPS(t, lab, lab.Nodes[1], hooks)
	node.Eventually(t, "both nodes have a Lease", func() error {
		var leases struct{ Items []struct{} }
		err := lab.Client.Get(t.Context(), "/apis/coordination.k8s.io/v1/namespaces/lastcall/leases", &leases)
		if len(leases.Items) < 2 {
			return fmt.Errorf("there are %d (error %w)", len(leases.Items), err)
		}
		return nil
	})
	return controlPlane, worker
}
