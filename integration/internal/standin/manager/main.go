// Manager runs the stand-ins for CloudNativePG in pods: "manager controller"
// is the operator, and "manager instance" is one database.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"os/signal"
	"strings"
	"syscall"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/lastcall-project/lastcall/integration/internal/rig"
	"github.com/lastcall-project/lastcall/integration/internal/standin/instance"
	"github.com/lastcall-project/lastcall/integration/internal/standin/operator"
)

func main() {
	if err := run(strings.Join(os.Args[1:], " ")); err != nil {
		log.Fatal(err)
	}
}

func run(role string) error {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	config, err := rest.InClusterConfig()
	if err != nil {
		return err
	}
	client, err := rig.NewClient(config)
	if err != nil {
		return err
	}
	switch role {
	case "controller":
		return control(ctx, client)
	case "instance":
		i := instance.Instance{Namespace: os.Getenv("NAMESPACE"), Cluster: os.Getenv("CLUSTER_NAME"), Name: os.Getenv("POD_NAME")}
		return i.Run(ctx, client)
	}
	return errors.New("usage: manager controller | instance")
}

func control(ctx context.Context, client *rig.Client) error {
	o, err := operator.New(ctx, client, operator.Options{
		Listen:  "0.0.0.0:9443",
		Service: types.NamespacedName{Namespace: "cnpg-system", Name: "cnpg-webhook-service"},
		InstanceSpec: func(cluster operator.Cluster, name string) corev1.PodSpec {
			return instance.PodSpec(os.Getenv("POSTGRES_IMAGE_NAME"), cluster.Name, name)
		},
	})
	if err != nil {
		return err
	}
	loop := rig.StartLoop(func(ctx context.Context) error { return provide(ctx, client) },
		rig.Source{Resource: client.Dynamic.Resource(operator.Clusters)})
	defer loop.Stop()
	<-ctx.Done()
	return o.Close()
}

const perCluster = `
{apiVersion: v1, kind: ServiceAccount, metadata: {namespace: %[1]q, name: %[2]q}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {namespace: %[1]q, name: %[2]q}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cnpg-instance}
subjects: [{kind: ServiceAccount, name: %[2]q}]
---
apiVersion: v1
kind: Service
metadata: {namespace: %[1]q, name: "%[2]s-rw"}
spec:
  selector: {cnpg.io/cluster: %[2]q, cnpg.io/instanceRole: primary}
  ports: [{port: 5432}]
`

const perInstance = `---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {namespace: %q, name: %q}
spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
`

// provide makes what real pods need and the operator leaves out.
func provide(ctx context.Context, client *rig.Client) error {
	var clusters struct{ Items []operator.Cluster }
	err := client.Get(ctx, operator.ClusterPath("", ""), &clusters)
	for _, cluster := range clusters.Items {
		documents := fmt.Sprintf(perCluster, cluster.Namespace, cluster.Name)
		for _, name := range cluster.Status.InstanceNames {
			documents += fmt.Sprintf(perInstance, cluster.Namespace, name)
		}
		err = errors.Join(err, client.Apply(ctx, documents))
	}
	return err
}
