package config

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// defaulter is a struct that has defaults as a list's element, a map's value or
// behind a pointer.
type defaulter interface{ SetDefaults() }

// field is one key of a struct, as its tags declare it.
type field struct {
	key   string
	index []int
	doc   string
	enum  []string
}

// fieldsOf lists a struct's keys, with those of its inline structs.
func fieldsOf(t reflect.Type) []field {
	var fields []field
	for f := range t.Fields() {
		key, options, _ := strings.Cut(f.Tag.Get("yaml"), ",")
		switch {
		case strings.Contains(options, "inline"):
			for _, inner := range fieldsOf(f.Type) {
				inner.index = slices.Concat(f.Index, inner.index)
				fields = append(fields, inner)
			}
		case key != "" && key != "-":
			enum := strings.FieldsFunc(f.Tag.Get("enum"), func(r rune) bool { return r == ',' })
			fields = append(fields, field{key: key, index: f.Index, doc: f.Tag.Get("doc"), enum: enum})
		}
	}
	return fields
}

func keysOf(t reflect.Type) []string {
	var keys []string
	for _, f := range fieldsOf(t) {
		keys = append(keys, f.key)
	}
	return keys
}

// withDefaults returns a new value of a type.
func withDefaults(t reflect.Type) reflect.Value {
	pointer := reflect.New(t)
	if d, ok := pointer.Interface().(defaulter); ok {
		d.SetDefaults()
	}
	return pointer.Elem()
}

func join(path, key string) string {
	if path == "" {
		return key
	}
	return path + "." + key
}

// decode fills the struct that target points to. What n leaves out is kept.
func decode(n *node, target any, path string) *Error {
	return decodeValue(n, reflect.ValueOf(target).Elem(), path, nil)
}

func decodeValue(n *node, v reflect.Value, path string, enum []string) *Error {
	if isScalar(v.Type()) {
		return decodeScalar(n, v, path, enum)
	}
	switch v.Kind() {
	case reflect.Pointer:
		if v.IsNil() {
			v.Set(withDefaults(v.Type().Elem()).Addr())
		}
		return decodeValue(n, v.Elem(), path, enum)
	case reflect.Interface:
		value, err := freeForm(n, path)
		if value != nil {
			v.Set(reflect.ValueOf(value))
		}
		return err
	case reflect.Slice:
		return decodeList(n, v, path, enum)
	}
	switch {
	case n.isNull():
		return nil
	case n.kind != yaml.MappingNode:
		remedy := `write "key: value" lines indented under it`
		if v.Kind() == reflect.Struct {
			remedy += ", with these keys: " + strings.Join(keysOf(v.Type()), ", ")
		}
		return n.fail(path, "expected keys with values, found "+n.describe(), remedy)
	case v.Kind() == reflect.Map:
		return decodeMap(n, v, path, enum)
	}
	return decodeStruct(n, v, path)
}

func (n *node) describe() string {
	switch n.kind {
	case yaml.MappingNode:
		return "keys with values"
	case yaml.SequenceNode:
		return "a list"
	}
	return "a single value"
}

func decodeList(n *node, v reflect.Value, path string, enum []string) *Error {
	// "namespaces:" with its items commented out must not come to mean all of them.
	if n.isNull() && isScalar(v.Type().Elem()) {
		return n.fail(path, "has no items", "list some, or remove the key")
	}
	if n.isNull() {
		return nil
	}
	if n.kind != yaml.SequenceNode {
		return n.fail(path, "expected a list, found "+n.describe(), `start each item with "- ", or write [first, second]`)
	}
	list := reflect.MakeSlice(v.Type(), 0, len(n.items))
	for i, item := range n.items {
		itemPath := fmt.Sprintf("%s[%d]", path, i)
		element := withDefaults(v.Type().Elem())
		if item.isNull() && element.Kind() != reflect.Interface {
			return item.fail(itemPath, "the item is empty", "remove it, or put it in quotes if it is text")
		}
		if err := decodeValue(item, element, itemPath, enum); err != nil {
			return err
		}
		list = reflect.Append(list, element)
	}
	v.Set(list)
	return nil
}

func decodeMap(n *node, v reflect.Value, path string, enum []string) *Error {
	v.Set(reflect.MakeMap(v.Type()))
	for _, e := range n.entries {
		if e.stray {
			return strayError(e, path)
		}
		element := withDefaults(v.Type().Elem())
		if err := decodeValue(e.value, element, join(path, e.key), enum); err != nil {
			return err
		}
		v.SetMapIndex(reflect.ValueOf(e.key).Convert(v.Type().Key()), element)
	}
	return nil
}

func decodeStruct(n *node, v reflect.Value, path string) *Error {
	fields := fieldsOf(v.Type())
	for _, e := range n.entries {
		i := slices.IndexFunc(fields, func(f field) bool { return f.key == e.key })
		if i < 0 {
			return unknownKey(e, path, keysOf(v.Type()), nestedKey(v.Type(), e.key))
		}
		if err := decodeValue(e.value, v.FieldByIndex(fields[i].index), join(path, e.key), fields[i].enum); err != nil {
			return err
		}
	}
	return nil
}

func strayError(e entry, path string) *Error {
	return e.fail(path, "a word between the braces has no value", "put a space after each colon, and quote a value that has a comma in it")
}

// unknownKey reports e. Homes are the neighbours that do have such a key.
func unknownKey(e entry, path string, known, homes []string) *Error {
	switch {
	case e.stray:
		return strayError(e, path)
	case strings.Contains(e.key, "\u00a0"):
		return e.fail(path, "the line has a no-break space, as web pages do", "type its spaces again")
	case len(homes) > 0:
		return e.fail(path, "unknown key "+shown(e.key), "indent it under "+strings.Join(homes, " or "))
	}
	return e.fail(path, "unknown key "+shown(e.key), suggest(e.key, known))
}

// nestedKey lists the sections of t that have the key.
func nestedKey(t reflect.Type, key string) []string {
	var homes []string
	for _, f := range fieldsOf(t) {
		inner := t.FieldByIndex(f.index).Type
		for inner.Kind() == reflect.Pointer || inner.Kind() == reflect.Slice {
			inner = inner.Elem()
		}
		if inner.Kind() == reflect.Struct && slices.Contains(keysOf(inner), key) {
			homes = append(homes, f.key)
		}
	}
	return homes
}

// freeForm gives what decoding the same value from Kubernetes's JSON would.
func freeForm(n *node, path string) (any, *Error) {
	switch n.kind {
	case yaml.MappingNode:
		var object map[string]any
		err := decodeMap(n, reflect.ValueOf(&object).Elem(), path, nil)
		return object, err
	case yaml.SequenceNode:
		var list []any
		err := decodeList(n, reflect.ValueOf(&list).Elem(), path, nil)
		return list, err
	}
	switch n.tag {
	case "!!null":
		return nil, nil
	case "!!bool":
		return strings.EqualFold(n.text, "true"), nil
	case "!!int", "!!float":
		return freeNumber(n, path)
	}
	return n.text, nil
}
