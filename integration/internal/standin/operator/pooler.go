package operator

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// reconcilePooler makes the pods itself. The real operator goes through a
// Deployment, which would need a controller manager.
func (o *Operator) reconcilePooler(ctx context.Context, pooler Pooler, pods []corev1.Pod) error {
	pods = slices.DeleteFunc(pods, terminating)
	switch {
	case len(pods) > pooler.Spec.Instances:
		return o.deletePod(ctx, pods[0])
	case len(pods) < pooler.Spec.Instances:
		labels := map[string]string{ClusterLabel: pooler.Spec.Cluster.Name, PodRoleLabel: "pooler", PoolerLabel: pooler.Name}
		pod := corev1.Pod{ObjectMeta: childOf(&pooler, "Pooler", "", labels), Spec: o.options.PoolerSpec(pooler)}
		pod.GenerateName = pooler.Name + "-"
		return o.createPod(ctx, pod, corev1.DefaultTerminationGracePeriodSeconds)
	case len(pods) != pooler.Status.Instances:
		patch := fmt.Sprintf(`{"status": {"instances": %d}}`, len(pods))
		return o.client.Patch(ctx, PoolerPath(pooler.Namespace, pooler.Name)+"/status", patch)
	}
	return nil
}
