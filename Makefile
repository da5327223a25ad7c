.PHONY: build test lint race counts bench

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

# Gates on the counts that machine noise does not move. After a change that is meant to move them:
#   bin/fleetsim run bench/counts/scenario.yaml --json > bench/counts/baseline.json
counts: build
	bin/fleetsim compare bench/counts/baseline.json bench/counts/scenario.yaml --metric 'counts.*' --metric scheduler.attempts --tolerance 2%

# Run nothing else meanwhile. BENCH takes flags, as in BENCH='-list'.
bench: build
	go run ./bench $(BENCH)
