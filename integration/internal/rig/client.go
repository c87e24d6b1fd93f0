package rig

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
)

// Resources that most tests touch.
var (
	Nodes = schema.GroupVersionResource{Version: "v1", Resource: "nodes"}
	Pods  = schema.GroupVersionResource{Version: "v1", Resource: "pods"}
)

// Owner is the field manager of Client.Apply: the person or GitOps tool.
const Owner = "owner"

// Client talks to any API server. It does without the typed clientset, which
// takes minutes to compile.
type Client struct {
	Config  *rest.Config
	Dynamic dynamic.Interface
	http    *http.Client
}

// NewClient returns a client without a rate limit.
func NewClient(config *rest.Config) (c *Client, err error) {
	c = &Client{Config: rest.CopyConfig(config)}
	c.Config.QPS = -1
	c.Config.WarningHandler = rest.NoWarnings{}
	if c.http, err = rest.HTTPClientFor(c.Config); err != nil {
		return nil, err
	}
	if c.Dynamic, err = dynamic.NewForConfigAndClient(c.Config, c.http); err != nil {
		return nil, err
	}
	return c, nil
}

// Do sends body as JSON, as a merge patch for PATCH, and decodes the reply into
// result. Either may be nil. Package apierrors understands its errors.
func (c *Client) Do(ctx context.Context, method, path string, body, result any) error {
	var content []byte
	if body != nil {
		var err error
		if content, err = json.Marshal(body); err != nil {
			return err
		}
	}
	request, err := http.NewRequestWithContext(ctx, method, c.Config.Host+path, bytes.NewReader(content))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/json")
	if method == http.MethodPatch {
		request.Header.Set("Content-Type", "application/merge-patch+json")
	}
	response, err := c.http.Do(request)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	reply, err := io.ReadAll(response.Body)
	if err != nil {
		return err
	}
	if response.StatusCode >= http.StatusMultipleChoices {
		var status metav1.Status
		// A kind that is not installed is refused in plain text.
		if json.Unmarshal(reply, &status) != nil || status.Code == 0 {
			status = metav1.Status{Code: int32(response.StatusCode), Message: fmt.Sprintf("%s %s: %s: %s", method, path, response.Status, reply)}
		}
		return &apierrors.StatusError{ErrStatus: status}
	}
	if result == nil {
		return nil
	}
	return json.Unmarshal(reply, result)
}

// Get decodes the object or list at path into result.
func (c *Client) Get(ctx context.Context, path string, result any) error {
	return c.Do(ctx, http.MethodGet, path, nil, result)
}

// Patch sends a merge patch, written in JSON, as Owner.
func (c *Client) Patch(ctx context.Context, path, patch string) error {
	return c.Do(ctx, http.MethodPatch, path+"?fieldManager="+Owner, json.RawMessage(patch), nil)
}

// Apply applies YAML documents in order, server-side and unforced, as Owner. It
// waits for a kind whose definition is new. A namespaced object without a
// namespace goes to "default".
func (c *Client) Apply(ctx context.Context, documents string) error {
	reader := yaml.NewYAMLReader(bufio.NewReader(strings.NewReader(documents)))
	for {
		document, err := reader.Read()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		var object unstructured.Unstructured
		if err := yaml.Unmarshal(document, &object.Object); err != nil {
			return err
		}
		if len(object.Object) == 0 {
			continue
		}
		if err := c.applyObject(ctx, &object); err != nil {
			return fmt.Errorf("applying %s %s: %w", object.GetKind(), object.GetName(), err)
		}
	}
}

func (c *Client) applyObject(ctx context.Context, object *unstructured.Unstructured) error {
	kind := object.GroupVersionKind()
	resource, err := c.WaitForKind(ctx, kind)
	if err != nil {
		return err
	}
	if !resource.Namespaced {
		object.SetNamespace("")
	} else if object.GetNamespace() == "" {
		object.SetNamespace("default")
	}
	_, err = c.Dynamic.Resource(kind.GroupVersion().WithResource(resource.Name)).Namespace(object.GetNamespace()).
		Apply(ctx, object.GetName(), object, metav1.ApplyOptions{FieldManager: Owner})
	return err
}

// WaitForKind waits until the server offers a kind, and returns its resource.
func (c *Client) WaitForKind(ctx context.Context, kind schema.GroupVersionKind) (found metav1.APIResource, err error) {
	path := "/apis/" + kind.GroupVersion().String()
	if kind.Group == "" {
		path = "/api/" + kind.Version
	}
	err = Wait(Patience, func() error {
		var list metav1.APIResourceList
		if err := c.Get(ctx, path, &list); ctx.Err() != nil {
			return Final(ctx.Err())
		} else if err != nil {
			return err
		}
		for _, resource := range list.APIResources {
			if resource.Kind == kind.Kind && !strings.Contains(resource.Name, "/") {
				found = resource
				return nil
			}
		}
		return fmt.Errorf("the API server has no %s", kind)
	})
	return found, err
}

// CreateNamespace makes a namespace if it is missing.
func (c *Client) CreateNamespace(ctx context.Context, name string) error {
	return c.Apply(ctx, fmt.Sprintf("{apiVersion: v1, kind: Namespace, metadata: {name: %q}}", name))
}

// Token returns a day's bearer token for an existing service account.
func (c *Client) Token(ctx context.Context, namespace, serviceAccount string) (string, error) {
	var reply struct{ Status struct{ Token string } }
	path := fmt.Sprintf("/api/v1/namespaces/%s/serviceaccounts/%s/token", namespace, serviceAccount)
	err := c.Do(ctx, http.MethodPost, path, json.RawMessage(`{"spec": {"expirationSeconds": 86400}}`), &reply)
	return reply.Status.Token, err
}
