package rig

import (
	"bytes"
	"encoding/json"
	"os"
	"time"
)

const auditPolicy = `apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules:
  - {level: None, users: [` + adminUser + `, "system:apiserver"]}
  - {level: Request, verbs: [patch, delete]}
  - {level: Metadata}
`

// AuditEvent is one answered request.
type AuditEvent struct {
	AuditID        string // shared by the start and the end of a watch
	Verb           string
	RequestURI     string
	User           struct{ Username string }
	ObjectRef      struct{ Resource, Subresource, Namespace, Name string }
	ResponseStatus struct {
		Code    int
		Message string
	}
	RequestObject json.RawMessage // for patches and deletions
	Received      time.Time       `json:"requestReceivedTimestamp"`
}

// Audit returns the requests of one user, oldest answer first. It needs
// ClusterOptions.Audit.
func (c *Cluster) Audit(username string) ([]AuditEvent, error) {
	log, err := os.ReadFile(c.path("audit.log"))
	if err != nil {
		return nil, err
	}
	var events []AuditEvent
	for line := range bytes.Lines(log) {
		// The last line may be half written.
		if !bytes.HasSuffix(line, []byte("\n")) || !bytes.Contains(line, []byte(username)) {
			continue
		}
		var event AuditEvent
		if err := json.Unmarshal(line, &event); err != nil {
			return nil, err
		}
		if event.User.Username == username {
			events = append(events, event)
		}
	}
	return events, nil
}
