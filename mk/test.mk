.PHONY: test
# The integration tests start their own upsd, etcd and kube-apiserver.
test: tools
	go test -timeout 20m ./...
