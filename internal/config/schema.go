package config

import (
	"encoding/json"
	"reflect"
	"strings"
	"time"
)

// schema is the part of JSON Schema, draft 7, that describes our documents.
type schema struct {
	Schema      string             `json:"$schema,omitempty"`
	Title       string             `json:"title,omitempty"`
	Description string             `json:"description,omitempty"`
	Type        []string           `json:"type,omitempty"`
	Enum        []any              `json:"enum,omitempty"`
	Pattern     string             `json:"pattern,omitempty"`
	Minimum     *int               `json:"minimum,omitempty"`
	Maximum     *int               `json:"maximum,omitempty"`
	Default     any                `json:"default,omitempty"`
	Required    []string           `json:"required,omitempty"`
	Properties  map[string]*schema `json:"properties,omitempty"`
	// Additional is false or a *schema.
	Additional any       `json:"additionalProperties,omitempty"`
	Items      *schema   `json:"items,omitempty"`
	AnyOf      []*schema `json:"anyOf,omitempty"`
	OneOf      []*schema `json:"oneOf,omitempty"`
	If         *schema   `json:"if,omitempty"`
	Then       *schema   `json:"then,omitempty"`
	Else       *schema   `json:"else,omitempty"`
}

// Schema returns a JSON Schema of one document, for editors. It describes the
// usual spelling of each value; Load accepts more.
func Schema(catalog Catalog) ([]byte, error) {
	config := documentSchema("Config", configDocument{Config: Default()})

	hook := documentSchema("Hook", recipeDocument{})
	hook.Required = append(hook.Required, "name")
	hook.Properties["name"].Pattern = hookNamePattern
	hook.Properties["recipe"].Enum = enumOf(catalog.RecipeNames())
	hook.OneOf = []*schema{{Required: []string{"recipe"}}}
	for _, kind := range catalog.Kinds {
		section := schemaOf(reflect.ValueOf(kind.Spec()).Elem(), nil)
		hook.Properties[kind.Name] = section
		hook.OneOf = append(hook.OneOf, &schema{Required: []string{kind.Name}})
	}

	root := documentSchema("Config", struct {
		Header header `yaml:",inline"`
	}{})
	root.Schema, root.Title, root.Additional = "http://json-schema.org/draft-07/schema#", "lastcall configuration", nil
	root.Properties["kind"].Enum = []any{"Config", "Hook"}
	root.If = &schema{Properties: map[string]*schema{"kind": {Enum: []any{"Hook"}}}}
	root.Then, root.Else = hook, config
	text, err := json.MarshalIndent(root, "", "  ")
	return append(text, '\n'), err
}

func documentSchema(kind string, defaults any) *schema {
	s := schemaOf(reflect.ValueOf(defaults), nil)
	s.Type = []string{"object"}
	s.Required = []string{"apiVersion", "kind"}
	s.Properties["apiVersion"].Enum = []any{apiVersion}
	s.Properties["kind"].Enum = []any{kind}
	return s
}

func enumOf(words []string) []any {
	var values []any
	for _, word := range words {
		values = append(values, word)
	}
	return values
}

// schemaOf describes the type of v, with v as its default.
func schemaOf(v reflect.Value, enum []string) *schema {
	t := v.Type()
	if isScalar(t) {
		return scalarSchema(v, enum)
	}
	switch t.Kind() {
	case reflect.Interface:
		return &schema{}
	case reflect.Pointer:
		if v.IsNil() {
			return schemaOf(withDefaults(t.Elem()), enum)
		}
		return schemaOf(v.Elem(), enum)
	case reflect.Slice:
		return &schema{Type: []string{"array"}, Items: schemaOf(withDefaults(t.Elem()), enum)}
	case reflect.Map:
		return &schema{Type: []string{"object", "null"}, Additional: schemaOf(withDefaults(t.Elem()), enum)}
	}
	s := &schema{Type: []string{"object", "null"}, Properties: map[string]*schema{}, Additional: false}
	for _, f := range fieldsOf(t) {
		s.Properties[f.key] = schemaOf(v.FieldByIndex(f.index), f.enum)
		s.Properties[f.key].Description = f.doc
	}
	return s
}

func scalarSchema(v reflect.Value, enum []string) *schema {
	var s schema
	switch t := v.Type(); {
	case isThreshold(t):
		return &schema{AnyOf: []*schema{scalarSchema(v.FieldByName("Value"), nil), {Enum: []any{"off", false}}}}
	case t == durationType:
		s = schema{Type: []string{"string", "integer"}, Pattern: `^(0|([0-9]+(\.[0-9]+)?(ms|s|m|h))+)$`, Minimum: new(0), Maximum: new(0)}
	case t == percentType:
		s = schema{Type: []string{"number", "string"}, Pattern: `^[0-9]+(\.[0-9]+)? ?%?$`, Minimum: new(0), Maximum: new(100)}
	case len(enum) > 0:
		s.Enum = enumOf(enum)
	case t.Kind() == reflect.String:
		s.Type = []string{"string", "number", "boolean"}
	case t.Kind() == reflect.Bool:
		s.Type = []string{"boolean"}
	case v.CanFloat():
		s.Type = []string{"number"}
	default:
		s.Type = []string{"integer"}
	}
	if !v.IsZero() {
		s.Default = v.Interface()
		if d, ok := s.Default.(time.Duration); ok {
			s.Default = FormatDuration(d)
		}
	}
	return &s
}

// FormatDuration writes a duration as a person would: 2m, not 2m0s.
func FormatDuration(d time.Duration) string {
	text := d.String()
	if strings.HasSuffix(text, "m0s") {
		text = strings.TrimSuffix(text, "0s")
	}
	if strings.HasSuffix(text, "h0m") {
		text = strings.TrimSuffix(text, "0m")
	}
	return text
}
