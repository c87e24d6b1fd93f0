package operator

import (
	"encoding/json"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Names that CloudNativePG gives to things.
const (
	Hibernation     = "cnpg.io/hibernation" // an annotation and a condition
	FencedInstances = "cnpg.io/fencedInstances"
	ClusterLabel    = "cnpg.io/cluster"
	PodRoleLabel    = "cnpg.io/podRole"      // "instance" or "pooler"
	RoleLabel       = "cnpg.io/instanceRole" // "primary" or "replica"
	PoolerLabel     = "cnpg.io/poolerName"
	Container       = "postgres"

	PhaseHealthy    = "Cluster in healthy state"
	PhaseWaiting    = "Waiting for the instances to become active"
	PhaseSwitchover = "Switchover in progress"
	PhaseFailover   = "Failing over"

	WaitingForHealthy   = "WaitingForHealthy"
	DeletingPods        = "DeletingPods"
	WaitingPodsDeletion = "WaitingPodsDeletion"
	Hibernated          = "Hibernated"
)

var groupVersion = schema.GroupVersion{Group: "postgresql.cnpg.io", Version: "v1"}

// The operator's resources.
var (
	Clusters = groupVersion.WithResource("clusters")
	Poolers  = groupVersion.WithResource("poolers")
)

// ClusterPath is the API path of a Cluster, or of a list without a name.
func ClusterPath(namespace, name string) string { return path(Clusters, namespace, name) }

// PoolerPath is the API path of a Pooler, or of a list without a name.
func PoolerPath(namespace, name string) string { return path(Poolers, namespace, name) }

func path(resource schema.GroupVersionResource, namespace, name string) string {
	prefix := "/apis/" + groupVersion.String() + "/"
	if namespace == "" {
		return prefix + resource.Resource
	}
	return prefix + "namespaces/" + namespace + "/" + resource.Resource + "/" + name
}

// Cluster is a PostgreSQL cluster.
type Cluster struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Instances            int   `json:"instances"`
		SmartShutdownTimeout int64 `json:"smartShutdownTimeout"`
		StopDelay            int64 `json:"stopDelay"`
	} `json:"spec"`
	Status ClusterStatus `json:"status"`
}

// ClusterStatus is what the operator reports. Zero counts are left out, as
// CloudNativePG does.
type ClusterStatus struct {
	Phase          string             `json:"phase,omitempty"`
	Instances      int                `json:"instances,omitempty"`
	ReadyInstances int                `json:"readyInstances,omitempty"`
	InstanceNames  []string           `json:"instanceNames,omitempty"`
	CurrentPrimary string             `json:"currentPrimary,omitempty"`
	TargetPrimary  string             `json:"targetPrimary,omitempty"`
	TimelineID     int                `json:"timelineID,omitempty"` // 1, plus one for each promotion
	Conditions     []metav1.Condition `json:"conditions,omitempty"`
}

// HibernationReason is the reason of the hibernation condition, if there is one.
func (c Cluster) HibernationReason() string {
	if condition := meta.FindStatusCondition(c.Status.Conditions, Hibernation); condition != nil {
		return condition.Reason
	}
	return ""
}

// Fences reports whether the fencing annotation names the instance.
func (c Cluster) Fences(instance string) bool {
	names, _ := c.fenced() // The webhook refuses a malformed list.
	return slices.Contains(names, "*") || slices.Contains(names, instance)
}

func (c Cluster) fenced() (names []string, err error) {
	if list, ok := c.Annotations[FencedInstances]; ok {
		err = json.Unmarshal([]byte(list), &names)
	}
	return names, err
}

// Pooler is a set of connection poolers in front of a Cluster.
type Pooler struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Instances int `json:"instances"`
		Cluster   struct {
			Name string `json:"name"`
		} `json:"cluster"`
	} `json:"spec"`
	Status struct {
		Instances int `json:"instances"`
	} `json:"status"`
}
