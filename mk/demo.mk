.PHONY: tools demo
tools:
	@scripts/tools.sh

demo: tools build
	@LASTCALL_BINARY=bin/lastcall go run ./integration/demo
