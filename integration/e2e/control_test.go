//go:build e2e

package e2e

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/lastcall-project/lastcall/integration/internal/database"
	"github.com/lastcall-project/lastcall/integration/internal/node"
	"github.com/lastcall-project/lastcall/integration/internal/rig"
)

// The controls run without lastcall. They show that the rig has the faults that it cures.

func TestControlUpsmonLeavesTheDatabaseUnclean(t *testing.T) {
	h := newHost(t, 1)
	conf := fmt.Sprintf("MONITOR %s 1 %s %s primary\nSHUTDOWNCMD \"/bin/systemctl poweroff\"\n", h.ups, rig.NUTAdmin, rig.NUTAdminPassword)
	h.WriteFile(t, "/etc/nut/upsmon.conf", []byte(conf), 0o644)
	h.WriteFile(t, "/etc/nut/nut.conf", []byte("MODE=netclient\n"), 0o644)
	h.Must(t, "systemctl", "restart", "nut-monitor")
	h.waitLogin(t)

	trigger := h.power(t, "OB LB")
	off := h.WaitOff(t).Sub(trigger)
	state := h.db.State(t, "db-1")
	t.Logf("host off after %.1f s, pg_controldata says %q", off.Seconds(), state.Text)
	if state.Clean() {
		t.Error("the database stopped cleanly without lastcall, so the other scenarios prove nothing")
	}

	h.power(t, "OL")
	rig.Check(t, h.nut.Restart()) // upsmon has set FSD.
	h.Boot(t)
	h.lab.WaitReady(t)
	node.Eventually(t, "the operator's old pod is left behind", func() error {
		if dead := h.deadPods(t); !strings.Contains(fmt.Sprint(dead), "cnpg-controller-manager") {
			return fmt.Errorf("the dead pods are %v", dead)
		}
		return nil
	})
}

func TestControlCordonThenDrainWedges(t *testing.T) {
	h := newHost(t, 1)
	ctx, client := t.Context(), h.lab.Client
	evict := func(namespace, name string) error {
		eviction := map[string]any{"apiVersion": "policy/v1", "kind": "Eviction", "metadata": map[string]string{"name": name}}
		return client.Do(ctx, http.MethodPost, rig.PodPath(namespace, name)+"/eviction", eviction, nil)
	}
	operatorPod := h.lab.WaitPods(t, database.OperatorNamespace, database.OperatorSelector, 1)[0]

	rig.Check(t, client.Patch(ctx, "/api/v1/nodes/"+h.Name, `{"spec": {"unschedulable": true}}`))
	rig.Check(t, evict(operatorPod.Namespace, operatorPod.Name))
	node.Eventually(t, "the operator's only pod is Pending", func() error {
		pods, err := client.ListPods(ctx, database.OperatorNamespace, database.OperatorSelector)
		if err == nil && (len(pods) != 1 || pods[0].Status.Phase != corev1.PodPending) {
			return errors.New("it has another")
		}
		return err
	})

	rig.Consistently(t, 5*time.Second, "the database can be neither evicted nor hibernated", func() error {
		if err := evict(database.Namespace, "db-1"); !apierrors.IsTooManyRequests(err) {
			return fmt.Errorf("the eviction gave: %w", err)
		}
		err := client.Patch(ctx, h.db.Path(), `{"metadata": {"annotations": {"cnpg.io/hibernation": "on"}}}`)
		if err == nil || !strings.Contains(err.Error(), "failed calling webhook") {
			return fmt.Errorf("the hibernation gave: %w", err)
		}
		return nil
	})
	h.writer.WaitServing(t)
}
