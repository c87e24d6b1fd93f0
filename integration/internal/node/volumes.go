package node

import (
	"fmt"
	"os"
	"path"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
)

// VolumesPerNode is how many claims of up to 10Gi each node can satisfy, from
// the default StorageClass. A volume is a folder on its node that all may write to.
const VolumesPerNode = 8

const storageClass = `
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata:
  name: local
  annotations: {storageclass.kubernetes.io/is-default-class: "true"}
provisioner: kubernetes.io/no-provisioner
volumeBindingMode: WaitForFirstConsumer
`

const volume = `
apiVersion: v1
kind: PersistentVolume
metadata: {name: %s}
spec:
  storageClassName: local
  capacity: {storage: 10Gi}
  accessModes: [ReadWriteOnce]
  hostPath: {path: %s}
  nodeAffinity:
    required:
      nodeSelectorTerms:
      - matchExpressions:
        - {key: kubernetes.io/hostname, operator: In, values: [%s]}
        - {key: lastcall.test/lost-%[1]s, operator: DoesNotExist}
`

func (l *Lab) makeVolumes(t testing.TB) {
	l.Apply(t, storageClass)
	for _, n := range l.Nodes {
		for i := range VolumesPerNode {
			name := fmt.Sprintf("%s-%d", n.Name, i)
			dir := path.Join(volumesDir, name)
			check(t, os.Mkdir(n.HostPath(dir), 0o777))
			check(t, os.Chmod(n.HostPath(dir), 0o777))
			l.Apply(t, fmt.Sprintf(volume, name, dir, n.Name))
		}
	}
}

// VolumeDir returns the folder on this machine that holds a bound claim's
// data. It needs the API; the folder can be read while the node is off.
func (l *Lab) VolumeDir(t testing.TB, namespace, claim string) string {
	t.Helper()
	n, name := l.volumeOf(t, namespace, claim)
	return n.HostPath(path.Join(volumesDir, name))
}

// LoseVolume puts a claim's volume out of reach, as if its node had gone. A
// pod that runs on it carries on; the next one stays Pending, until found is called.
func (l *Lab) LoseVolume(t testing.TB, namespace, claim string) (found func()) {
	t.Helper()
	n, name := l.volumeOf(t, namespace, claim)
	label := func(value string) {
		Eventually(t, "the node is labelled", func() error {
			return l.Client.Patch(t.Context(), "/api/v1/nodes/"+n.Name, `{"metadata": {"labels": {"lastcall.test/lost-`+name+`": `+value+`}}}`)
		})
	}
	label(`""`)
	return func() { label("null") }
}

func (l *Lab) volumeOf(t testing.TB, namespace, claim string) (*Node, string) {
	t.Helper()
	var object corev1.PersistentVolumeClaim
	check(t, l.Client.Get(t.Context(), "/api/v1/namespaces/"+namespace+"/persistentvolumeclaims/"+claim, &object))
	for _, n := range l.Nodes {
		if strings.HasPrefix(object.Spec.VolumeName, n.Name+"-") {
			return n, object.Spec.VolumeName
		}
	}
	t.Fatalf("claim %s/%s is not bound to a volume of the lab", namespace, claim)
	return nil, ""
}
