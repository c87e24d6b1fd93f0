package hooks

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
)

// schema is a custom kind, and the file that holds its project's own definition.
type schema struct{ file, group, version, kind, plural string }

func (c schema) path(name string) string {
	return fmt.Sprintf("/apis/%s/%s/namespaces/$NS/%s/%s", c.group, c.version, c.plural, name)
}

var helmLabels = regexp.MustCompile(`(?m)^  labels: \{\{.*$`)

// install defines the kind by its real schema if that is at hand, and else by
// one that accepts anything.
func (s *scenario) install(c schema) {
	s.t.Helper()
	text, err := "", fs.ErrNotExist
	if folder := os.Getenv("LASTCALL_UPSTREAM"); folder != "" && c.file != "" {
		var data []byte
		data, err = os.ReadFile(filepath.Join(folder, c.file))
		text = helmLabels.ReplaceAllString(string(data), "  labels:")
	}
	if errors.Is(err, fs.ErrNotExist) {
		s.t.Logf("skipped the real schema of %s: it is not in LASTCALL_UPSTREAM", c.kind)
		s.apply(fmt.Sprintf(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: %s.%s},
  spec: {group: %[2]s, scope: Namespaced, names: {plural: %[1]s, kind: %[3]s}, versions: [{name: %[4]s, served: true, storage: true,
    subresources: {status: {}}, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}`,
			c.plural, c.group, c.kind, c.version))
		return
	}
	s.must(err)
	for document := range strings.SplitSeq(text, "\n---\n") {
		if strings.Contains(document, "\n  name: "+c.plural+"."+c.group+"\n") {
			s.must(s.API.Apply(s.t.Context(), document))
			return
		}
	}
	s.t.Fatalf("%s does not define %s", c.file, c.kind)
}
