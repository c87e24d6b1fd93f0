.PHONY: tools demo
tools:
	@scripts/tools.sh upsd dummy-ups etcd kube-apiserver kube-controller-manager kubectl

demo: build
	@scripts/tools.sh
	@LASTCALL_BINARY=bin/lastcall go run ./integration/demo
