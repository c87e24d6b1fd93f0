// Package database runs real PostgreSQL clusters in a lab of real nodes, with
// a client that knows which of its writes were acknowledged.
//
// The stand-in operator runs them, unless LASTCALL_CNPG_MANAGER and
// LASTCALL_CNPG_MANIFEST name CloudNativePG's own program and release manifest.
package database

import (
	_ "embed"
	"os"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"github.com/lastcall-project/lastcall/integration/internal/node"
	"github.com/lastcall-project/lastcall/integration/internal/rig"
)

// Where either operator runs.
const (
	OperatorNamespace  = "cnpg-system"
	OperatorSelector   = "app.kubernetes.io/name=cloudnative-pg"
	OperatorDeployment = "/apis/apps/v1/namespaces/cnpg-system/deployments/cnpg-controller-manager"
)

//go:embed standin.yaml
var standInManifest string

var operatorImage = regexp.MustCompile(`(?m)^\s+image: (\S+/cloudnative-pg:(\S+))`)

// Operator is one of the two operators, ready to be installed.
type Operator struct {
	// Name says which it is.
	Name    string
	StandIn bool
	// Images must be on every node.
	Images   []node.Image
	manifest string
}

// ChooseOperator returns the operator that the environment asks for, and logs its name.
func ChooseOperator(t testing.TB) Operator {
	t.Helper()
	var o Operator
	switch manager, manifest := os.Getenv("LASTCALL_CNPG_MANAGER"), os.Getenv("LASTCALL_CNPG_MANIFEST"); {
	case manager == "" && manifest == "":
		image := node.PostgreSQL
		image.Programs = map[string]string{"/manager": node.Build(t, "integration/internal/standin/manager")}
		o = Operator{Name: "the stand-in", StandIn: true, Images: []node.Image{image}, manifest: standInManifest}
	case manager == "" || manifest == "":
		t.Fatal("set both LASTCALL_CNPG_MANAGER and LASTCALL_CNPG_MANIFEST, or neither")
	default:
		o = cloudNativePG(t, manager, manifest)
	}
	t.Logf("operator: %s", o.Name)
	return o
}

func cloudNativePG(t testing.TB, manager, manifestPath string) Operator {
	t.Helper()
	if _, err := os.Stat(manager); err != nil {
		t.Fatalf("LASTCALL_CNPG_MANAGER must be the absolute path of CloudNativePG's static program: %v", err)
	}
	manifest, err := os.ReadFile(manifestPath)
	if err != nil {
		t.Fatalf("LASTCALL_CNPG_MANIFEST must be the absolute path of CloudNativePG's release manifest: %v", err)
	}
	image := operatorImage.FindStringSubmatch(string(manifest))
	if image == nil {
		t.Fatalf("%s names no cloudnative-pg image: use the manifest of a release", manifestPath)
	}
	return Operator{
		Name: "CloudNativePG " + image[2],
		Images: []node.Image{node.PostgreSQL, {
			Name:     image[1],
			Programs: map[string]string{"/manager": manager, "/operator/manager_" + runtime.GOARCH: manager},
		}},
		manifest: strings.ReplaceAll(string(manifest), "imagePullPolicy: Always", "imagePullPolicy: IfNotPresent"),
	}
}

// Install starts the operator and waits for it.
func (o Operator) Install(t testing.TB, lab *node.Lab) {
	t.Helper()
	rig.Check(t, lab.Client.Apply(t.Context(), o.manifest))
	lab.WaitPods(t, OperatorNamespace, OperatorSelector, 1)
}
