.PHONY: build test lint race bench

# The first build compiles Kubernetes. Flags such as -race or -trimpath each compile it again.
build:
	go build -ldflags='-s -w' -o bin/fleetsim ./cmd/fleetsim

# go vet runs in `make lint`.
test:
	go test -vet=off -timeout 25m ./...

lint:
	go vet ./...
	golangci-lint run ./...

race:
	go test -vet=off -race -timeout 60m ./apiserver/... ./scheduler/... ./nodes/... ./sim/...

# Run nothing else meanwhile. BENCH takes flags, as in BENCH='-list'.
bench: build
	go run ./bench $(BENCH)
