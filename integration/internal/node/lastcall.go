package node

import (
	"encoding/json"
	"os"
	"testing"

	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/lastcall-project/lastcall/integration/internal/rig"
)

// Where lastcall's files are in a node.
const (
	ConfigFile     = "/etc/lastcall/config.yaml"
	KubeconfigFile = "/etc/lastcall/kubeconfig"
	JournalFile    = "/var/lib/lastcall/journal.json"
)

// InstallLastcall puts this checkout's program and unit on the node, and calls [Node.StartLastcall].
func (n *Node) InstallLastcall(t testing.TB, config string) {
	t.Helper()
	program, err := rig.Binary()
	check(t, err)
	n.CopyFile(t, program, "/usr/bin/lastcall")
	n.CopyFile(t, Checkout(t, "manifests/systemd/lastcall.service"), "/etc/systemd/system/lastcall.service")
	n.StartLastcall(t, config)
}

// StartLastcall writes config to [ConfigFile] and a kubeconfig to
// [KubeconfigFile], then enables and restarts the installed service.
func (n *Node) StartLastcall(t testing.TB, config string) {
	t.Helper()
	n.WriteFile(t, ConfigFile, []byte(config), 0o600)
	n.WriteFile(t, KubeconfigFile, n.lastcallKubeconfig(t), 0o600)
	n.Must(t, "systemctl", "enable", "lastcall")
	n.Must(t, "systemctl", "restart", "lastcall")
}

// lastcallKubeconfig gives lastcall its account in the namespace "lastcall".
func (n *Node) lastcallKubeconfig(t testing.TB) []byte {
	t.Helper()
	n.lab.Apply(t, `
{apiVersion: v1, kind: Namespace, metadata: {name: lastcall}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: lastcall, namespace: lastcall}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: lastcall}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}
subjects: [{kind: ServiceAccount, name: lastcall, namespace: lastcall}]
`)
	token, err := n.lab.Client.Token(t.Context(), "lastcall", "lastcall")
	check(t, err)
	return n.lab.kubeconfig(t, n.APIServer(), &clientcmdapi.AuthInfo{Token: token})
}

// Phase reads lastcall's phase from its journal, whether the node is on or off.
func (n *Node) Phase() (string, error) {
	data, err := os.ReadFile(n.HostPath(JournalFile))
	if err != nil {
		return "", err
	}
	var journal struct{ State struct{ Phase string } }
	err = json.Unmarshal(data, &journal)
	return journal.State.Phase, err
}
