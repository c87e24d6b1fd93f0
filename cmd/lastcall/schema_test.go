package main

import (
	"bytes"
	"os"
	"testing"

	"github.com/lastcall-project/lastcall/internal/config"
)

func TestCommittedSchemaIsCurrent(t *testing.T) {
	want, err := config.Schema(catalog)
	if err != nil {
		t.Fatal(err)
	}
	if got, err := os.ReadFile("../../manifests/config.schema.json"); err != nil || !bytes.Equal(got, want) {
		t.Errorf(`manifests/config.schema.json is out of date; run "make generate" (%v)`, err)
	}
}
