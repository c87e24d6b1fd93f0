# Each benchmark runs lastcall beside its peer; docs/figures.md has the method.
BENCH ?= .
CYCLES ?= 200

.PHONY: bench
bench: tools
	go test -run '^$$' -bench '$(BENCH)' -benchtime 1x -timeout 2h ./integration/bench -cycles $(CYCLES)
	@if [ "$$(id -u)" = 0 ]; then \
		go test -tags e2e -run '^$$' -bench '$(BENCH)' -benchtime 1x -timeout 1h ./integration/e2e; \
	else echo "The benchmarks on a real node are left out: they need root."; fi
