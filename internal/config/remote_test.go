package config

import (
	"slices"
	"strings"
	"testing"
)

func parseRemote(settings string) (*Config, error) {
	return Parse("config.yaml", []byte("apiVersion: v1alpha1\nkind: Config\n"+settings+"\n"), Catalog{})
}

func TestEachGuardedNodeHasItsOwnFolder(t *testing.T) {
	cfg, err := parseRemote("host: {talosconfig: /t, nodes: [{name: a, address: 10.0.0.1}, {name: b, address: 10.0.0.2}]}")
	if err != nil {
		t.Fatal(err)
	}
	own := cfg.ForNode("b")
	if !slices.Equal(cfg.Guarded(), []string{"a", "b"}) || own.Node != "b" || own.StateDir != "/var/lib/lastcall/nodes/b" || own.AddressOf("b") != "10.0.0.2" {
		t.Errorf("guarded %v, and b is %+v", cfg.Guarded(), own)
	}
}

func TestWhatIsWrongWithGuardedNodes(t *testing.T) {
	const one = "host: {talosconfig: /t, nodes: [{name: a, address: x}]}\n"
	for settings, want := range map[string]string{
		"host: {nodes: [{name: a, address: x}]}":                                         "without host.talosconfig",
		"host: {talosconfig: /t, driver: systemd}":                                       "would never be used",
		"host: {talosconfig: /t, nodes: [{name: ../a, address: x}]}":                     "not a Node's name",
		"host: {talosconfig: /t, nodes: [{name: a}]}":                                    "INTERNAL-IP",
		"host: {talosconfig: /t, nodes: [{name: a, address: x}, {name: b, address: x}]}": "list each node once",
		one + "node: a": "names the nodes already",
		one + "ups: [{address: u@h, username: u, password: p, role: primary}]": "keep upsmon",
		"planned: {label: lastcall/prepare=true}":                              "the key alone",
	} {
		if _, err := parseRemote(settings); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", settings, err, want)
		}
	}
}
