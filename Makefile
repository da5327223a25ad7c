.PHONY: build test lint race counts bench dist

# The first build compiles Kubernetes. Flags such as -race or -trimpath each compile it again.
build:
	go build -ldflags='-s -w' -o bin/fleetsim ./cmd/fleetsim

# go vet runs in `make lint`.
test:
	go test -vet=off -timeout 25m ./...

# golangci-lint caches findings with their absolute paths, and then looks there for nolint comments.
# So two checkouts must not share a cache.
lint: export GOLANGCI_LINT_CACHE = $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/fleetsim-ci/lint$(CURDIR)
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

# One static binary with the manual and its dependencies' licences. For another platform: make dist GOOS=darwin GOARCH=arm64
GOOS ?= $(shell go env GOOS)
GOARCH ?= $(shell go env GOARCH)
ARCHIVE = fleetsim-$(GOOS)-$(GOARCH)
DIST_GO = CGO_ENABLED=0 GOOS=$(GOOS) GOARCH=$(GOARCH) go
dist:
	rm -rf dist/$(ARCHIVE)
	$(DIST_GO) build -trimpath -ldflags='-s -w' -o dist/$(ARCHIVE)/fleetsim ./cmd/fleetsim
	cp -R README.md docs dist/$(ARCHIVE)
	$(DIST_GO) list -deps -f '{{with .Module}}{{if not .Main}}{{.Path}} {{.Dir}}{{end}}{{end}}' ./cmd/fleetsim | sort -u | \
		while read -r module dir; do \
			mkdir -p "dist/$(ARCHIVE)/licences/$$module" && \
			find "$$dir" -maxdepth 1 -type f \( -iname 'licen[cs]e*' -o -iname 'copying*' -o -iname 'notice*' \) \
				-exec install -m 644 {} "dist/$(ARCHIVE)/licences/$$module" \; || exit; \
		done
	tar -C dist -czf dist/$(ARCHIVE).tar.gz $(ARCHIVE)
	rm -rf dist/$(ARCHIVE)
