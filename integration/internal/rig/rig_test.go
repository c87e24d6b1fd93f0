package rig_test

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"

	"github.com/lastcall-project/lastcall/integration/internal/rig"
)

func TestRestartOfNUTClearsFSDAndKeepsVariables(t *testing.T) {
	t.Parallel()
	server := rig.NewNUT(t, rig.NUTOptions{Names: []string{"left", "right"}})
	expect := func(ups *rig.UPS, want string) {
		t.Helper()
		if got, err := ups.Get("ups.status"); got != want {
			t.Fatalf("%s shows %q (%v), want %q", ups.Address(), got, err, want)
		}
	}
	left, right := server.UPS(0), server.UPS(1)
	rig.Check(t, left.SetFSD())
	rig.Check(t, left.SetStatus("OB LB"))
	expect(left, "FSD OB LB")
	expect(right, "OL")

	rig.Check(t, server.Restart())
	expect(left, "OB LB")
	rig.Check(t, left.SetStatus("OL CHRG"))
	expect(left, "OL CHRG")
}

func TestClusterBehindAProxy(t *testing.T) {
	t.Parallel()
	cluster := rig.NewCluster(t, rig.ClusterOptions{Audit: true})
	proxy := rig.NewProxy(t, cluster.HostPort())
	rig.Check(t, cluster.Apply(t.Context(), `
{apiVersion: v1, kind: ServiceAccount, metadata: {name: visitor}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: visitor}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}
subjects: [{kind: ServiceAccount, name: visitor, namespace: default}]
`))
	token, err := cluster.Token(t.Context(), "default", "visitor")
	rig.Check(t, err)
	visitor, err := rig.NewClient(&rest.Config{
		Host: "https://" + proxy.HostPort(), BearerToken: token, TLSClientConfig: cluster.Config.TLSClientConfig,
	})
	rig.Check(t, err)

	const account = "/api/v1/namespaces/default/serviceaccounts/visitor"
	visit := func() error { return visitor.Get(t.Context(), account, nil) }
	briefly := func(method string) error {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		return visitor.Do(ctx, method, account, nil, nil)
	}
	rig.Eventually(t, "the role is in force", visit)
	if err := visitor.Get(t.Context(), "/api/v1/nodes", nil); !apierrors.IsForbidden(err) {
		t.Fatalf("listing nodes without the right gave %v", err)
	}
	events, err := cluster.Audit("system:serviceaccount:default:visitor")
	if err != nil || len(events) == 0 || !strings.HasPrefix(events[0].RequestURI, account) {
		t.Fatalf("the audit log has %+v (%v)", events, err)
	}

	for name, fault := range map[string]func() error{"refusing": proxy.Refuse, "frozen": proxy.Freeze} {
		rig.Check(t, fault())
		if briefly(http.MethodGet) == nil {
			t.Fatalf("a %s proxy answered", name)
		}
		rig.Check(t, proxy.Pass())
		rig.Eventually(t, "the proxy passes again", visit)
	}

	rig.Check(t, proxy.LoseReplies())
	if briefly(http.MethodDelete) == nil {
		t.Fatal("a reply got through")
	}
	rig.Eventually(t, "the request takes effect", func() error {
		if err := cluster.Get(t.Context(), account, nil); !apierrors.IsNotFound(err) {
			return errors.New("the account is still there")
		}
		return nil
	})
}

func TestServiceRefusesDriversThatCouldStopThisMachine(t *testing.T) {
	t.Setenv("LASTCALL_BINARY", "/bin/false") // Nothing is started.
	service, err := rig.NewService()
	rig.Check(t, err)
	rig.CloseAfter(t, service)
	for _, host := range []string{"null", "{driver: null}", "{driver: auto}", "{driver: systemd}", "{socket: null}"} {
		if service.Configure("", "host: "+host) == nil {
			t.Errorf("host: %s was accepted", host)
		}
	}
	rig.Check(t, service.Configure("", "host: {action: reboot}"))
}
