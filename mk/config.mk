# Run after changing a configuration key, a hook kind or the list of recipes.
.PHONY: generate
generate:
	go run ./cmd/lastcall schema > manifests/config.schema.json
	go test ./internal/config -run TestManualListsEveryKey -update
