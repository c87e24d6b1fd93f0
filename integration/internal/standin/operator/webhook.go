package operator

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"time"

	"github.com/lastcall-project/lastcall/integration/internal/rig"
)

const webhookConfiguration = `
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: cnpg-%s}
webhooks:
  - name: vcluster.cnpg.io
    failurePolicy: Fail
    sideEffects: None
    admissionReviewVersions: [v1]
    clientConfig: {%s, caBundle: %s}
    namespaceSelector: {%s}
    rules:
      - apiGroups: [postgresql.cnpg.io]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [clusters, poolers]
`

func (o *Operator) registerWebhook(ctx context.Context) error {
	host, _, err := net.SplitHostPort(o.options.Listen)
	if err != nil {
		return err
	}
	target := fmt.Sprintf(`url: "https://%s/validate"`, o.options.Listen)
	if service := o.options.Service; service.Name != "" {
		host = service.Name + "." + service.Namespace + ".svc"
		target = fmt.Sprintf("service: {namespace: %q, name: %q, path: /validate}", service.Namespace, service.Name)
	}
	if o.certificate, err = rig.NewCertificate(host); err != nil {
		return err
	}
	var selector string
	if o.options.Namespace != "" {
		selector = fmt.Sprintf("matchLabels: {kubernetes.io/metadata.name: %q}", o.options.Namespace)
	}
	return o.client.Apply(ctx, fmt.Sprintf(webhookConfiguration, cmp.Or(o.options.Namespace, "webhook"),
		target, base64.StdEncoding.EncodeToString(o.certificate.CertPEM), selector))
}

// StartWebhook makes the API server accept valid changes.
func (o *Operator) StartWebhook() error {
	if o.webhook != nil {
		return nil
	}
	listener, err := o.certificate.Listen(o.options.Listen)
	if err != nil {
		return err
	}
	server := &http.Server{
		Handler:           http.HandlerFunc(o.review),
		ReadHeaderTimeout: time.Minute,
		ErrorLog:          log.New(io.Discard, "", 0),
	}
	go func() { _ = server.Serve(listener) }() // It ends with StopWebhook.
	o.webhook = server
	return nil
}

// StopWebhook makes the API server refuse all changes to Clusters and Poolers,
// except to their status and scale.
func (o *Operator) StopWebhook() error {
	server := o.webhook
	if server == nil {
		return nil
	}
	o.webhook = nil
	return server.Close()
}

// OnReview sets a function that runs while a change, other than a dry run,
// waits for the webhook. Any goroutine may call it; nil removes the function.
func (o *Operator) OnReview(f func()) { o.onReview.Store(&f) }

func (o *Operator) review(w http.ResponseWriter, r *http.Request) {
	var question struct {
		Request struct {
			UID    string
			DryRun bool
			Object Cluster // A Pooler has the same metadata, and only that is checked.
		}
	}
	if err := json.NewDecoder(r.Body).Decode(&question); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	if f := o.onReview.Load(); f != nil && *f != nil && !question.Request.DryRun {
		(*f)()
	}
	verdict := map[string]any{"uid": question.Request.UID, "allowed": true}
	if err := validate(question.Request.Object); err != nil {
		verdict["allowed"], verdict["status"] = false, map[string]string{"message": err.Error()}
	}
	w.Header().Set("Content-Type", "application/json")
	answer := map[string]any{"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": verdict}
	_ = json.NewEncoder(w).Encode(answer) // The API server reports a lost answer.
}

func validate(cluster Cluster) error {
	if value, ok := cluster.Annotations[Hibernation]; ok && value != "on" && value != "off" {
		return fmt.Errorf("%s is %q, which is neither on nor off", Hibernation, value)
	}
	if _, err := cluster.fenced(); err != nil {
		return fmt.Errorf("%s is no JSON list: %w", FencedInstances, err)
	}
	return nil
}
