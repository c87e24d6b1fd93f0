# Scenarios on real nodes; docs/real-node.md has the settings. They need root.
OUTAGES ?= 2
E2E_PARALLEL ?= 4
E2E_RUN ?= .

.PHONY: e2e
e2e:
	LASTCALL_E2E_OUTAGES=$(OUTAGES) go test -tags e2e -count=1 -v -timeout=60m -parallel=$(E2E_PARALLEL) -run='$(E2E_RUN)' ./integration/e2e
