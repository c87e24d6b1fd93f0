package hook

// Type is a kind of Kubernetes object.
type Type struct {
	APIVersion string
	Kind       string
}

// Ref names one object.
type Ref struct {
	Type      Type
	Namespace string
	Name      string
	UID       string
}

// String gives "namespace/name", or the name alone.
func (r Ref) String() string {
	if r.Namespace == "" {
		return r.Name
	}
	return r.Namespace + "/" + r.Name
}

// Object is a Kubernetes object, or a part of one, as decoded from JSON. Its
// accessors give the zero value for what is missing or has another type.
type Object map[string]any

// Field returns the value at a path, and whether it is there.
func (o Object) Field(path ...string) (any, bool) {
	var value any = map[string]any(o)
	for _, key := range path {
		parent, ok := value.(map[string]any)
		if !ok {
			return nil, false
		}
		if value, ok = parent[key]; !ok {
			return nil, false
		}
	}
	return value, true
}

func fieldAs[T any](o Object, path []string) T {
	value, _ := o.Field(path...)
	typed, _ := value.(T)
	return typed
}

// Text returns the string at a path.
func (o Object) Text(path ...string) string { return fieldAs[string](o, path) }

// Bool returns the boolean at a path.
func (o Object) Bool(path ...string) bool { return fieldAs[bool](o, path) }

// Child returns the map at a path.
func (o Object) Child(path ...string) Object { return fieldAs[map[string]any](o, path) }

// Int returns the whole number at a path.
func (o Object) Int(path ...string) int64 {
	value, _ := o.Field(path...)
	switch number := value.(type) {
	case int64:
		return number
	case int:
		return int64(number)
	case float64:
		return int64(number)
	}
	return 0
}

// Items returns the maps in the list at a path.
func (o Object) Items(path ...string) []Object {
	var items []Object
	for _, item := range fieldAs[[]any](o, path) {
		if child, ok := item.(map[string]any); ok {
			items = append(items, child)
		}
	}
	return items
}

// Ref names the object.
func (o Object) Ref() Ref {
	return Ref{
		Type:      Type{APIVersion: o.Text("apiVersion"), Kind: o.Text("kind")},
		Namespace: o.Text("metadata", "namespace"),
		Name:      o.Text("metadata", "name"),
		UID:       o.Text("metadata", "uid"),
	}
}

// Label returns a label's value.
func (o Object) Label(key string) string { return o.Text("metadata", "labels", key) }

// Annotation returns an annotation's value.
func (o Object) Annotation(key string) string { return o.Text("metadata", "annotations", key) }

// Terminating says that the object has been deleted but is still there.
func (o Object) Terminating() bool { return o.Text("metadata", "deletionTimestamp") != "" }

// Condition returns the entry of status.conditions with that type, or nil.
func (o Object) Condition(conditionType string) Object {
	for _, condition := range o.Items("status", "conditions") {
		if condition.Text("type") == conditionType {
			return condition
		}
	}
	return nil
}

// Ready says that the Ready condition is True and the object is not terminating.
func (o Object) Ready() bool {
	return o.Condition("Ready").Text("status") == "True" && !o.Terminating()
}

// Finished says that a pod's containers have ended for good.
func (o Object) Finished() bool {
	phase := o.Text("status", "phase")
	return phase == "Succeeded" || phase == "Failed"
}

// Controller names the owner that manages the object. It is zero if none does.
func (o Object) Controller() Ref {
	for _, owner := range o.Items("metadata", "ownerReferences") {
		if owner.Bool("controller") {
			return Ref{
				Type:      Type{APIVersion: owner.Text("apiVersion"), Kind: owner.Text("kind")},
				Namespace: o.Text("metadata", "namespace"),
				Name:      owner.Text("name"),
				UID:       owner.Text("uid"),
			}
		}
	}
	return Ref{}
}
