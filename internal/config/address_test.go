package config

import (
	"strings"
	"testing"
)

func TestParseAddress(t *testing.T) {
	for text, want := range map[string]string{
		"ups":                   "ups@localhost:3493",
		"ups@nas.lan":           "ups@nas.lan:3493",
		"rack-1.a@10.0.0.2:13":  "rack-1.a@10.0.0.2:13",
		"ups@[::1]":             "ups@[::1]:3493",
		"ups@[fe80::1%eth0]:99": "ups@[fe80::1%eth0]:99",
	} {
		if got, err := ParseAddress(text); err != nil || got.String() != want {
			t.Errorf("%q: got %v, %v; want %s", text, got, err, want)
		}
	}
}

func TestParseAddressNamesTheRemedy(t *testing.T) {
	for text, want := range map[string]string{
		"":                 "UPS name",
		"nas.lan:3493":     "UPS name",
		"my ups@nas":       "a space",
		"ups\n@nas":        "a space",
		"u@h 1 me hunter2": "a space",
		"ups@":             "no host name",
		"ups@nas:":         "1 to 65535",
		"ups@nas:70000":    "1 to 65535",
		"ups@::1":          "ups@[::1]",
		"ups@[::1":         "brackets",
		"ups@[::1]3493":    "brackets",
		"user:hunter2@nas": "credentials go in",
	} {
		_, err := ParseAddress(text)
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: got %v; want an error with %q", text, err, want)
		}
	}
}
