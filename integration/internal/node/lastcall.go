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

// lastcallKubeconfig has only the rights that "lastcall init" derives from the node's configuration.
func (n *Node) lastcallKubeconfig(t testing.TB) []byte {
	t.Helper()
	token, err := n.lab.Client.Grant(t.Context(), n.HostPath(ConfigFile))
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
