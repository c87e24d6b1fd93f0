package instance

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/lastcall-project/lastcall/integration/internal/standin/operator"
)

// CloudNativePG's own paths, port and probe period.
const (
	volumeDir    = "/var/lib/postgresql/data"
	dataDir      = volumeDir + "/pgdata"
	socketDir    = "/controller/run"
	statusPort   = 8000
	probeSeconds = 10
)

// PodSpec is the pod of the named instance. Its claim has the same name, and
// its service account that of the cluster. The image holds PostgreSQL and /manager.
func PodSpec(image, cluster, name string) corev1.PodSpec {
	probe := func(path string, failures int32) *corev1.Probe {
		return &corev1.Probe{
			ProbeHandler:  corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{Path: path, Port: intstr.FromInt32(statusPort)}},
			PeriodSeconds: probeSeconds, TimeoutSeconds: 5, FailureThreshold: failures,
		}
	}
	postgres := new(int64(26))
	return corev1.PodSpec{
		ServiceAccountName: cluster,
		SecurityContext:    &corev1.PodSecurityContext{RunAsUser: postgres, RunAsGroup: postgres},
		Containers: []corev1.Container{{
			Name:    operator.Container,
			Image:   image,
			Command: []string{"/manager", "instance"},
			Env: []corev1.EnvVar{
				{Name: "PGDATA", Value: dataDir},
				{Name: "PGHOST", Value: socketDir},
				{Name: "CLUSTER_NAME", Value: cluster},
				{Name: "POD_NAME", Value: name},
				{Name: "NAMESPACE", ValueFrom: &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{FieldPath: "metadata.namespace"}}},
			},
			StartupProbe:   probe("/startupz", 360),
			ReadinessProbe: probe("/readyz", 3),
			VolumeMounts:   []corev1.VolumeMount{{Name: "pgdata", MountPath: volumeDir}, {Name: "sockets", MountPath: socketDir}},
		}},
		Volumes: []corev1.Volume{
			{Name: "pgdata", VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: name}}},
			{Name: "sockets", VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}},
		},
	}
}
