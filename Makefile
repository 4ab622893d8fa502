# docs/testing.md says what these targets install and do.

# Engines of your own, in place of the pinned ones: make test CONSUL=/usr/bin/consul
export NOMAD CONSUL ENVOY

.PHONY: build dist stack lint test demo bench

build:
	CGO_ENABLED=0 go build -ldflags="-X github.com/waypost-mesh/waypost/internal/cli.version=$$(tools/version.sh)" -o bin/waypost ./cmd/waypost

dist:
	@tools/dist.sh dist

stack:
	@tools/install.sh system consul nomad oldest-nomad envoy coredns

# Without cgo, so that lint and build share their compiled packages. The linter's
# cache finds results by content but stores them with absolute paths, so checkouts
# that shared one would be told about each other's files.
lint: export GOLANGCI_LINT_CACHE = $(CURDIR)/.stack/lint-cache
lint:
	@tools/install.sh golangci-lint
	CGO_ENABLED=0 go vet ./...
	CGO_ENABLED=0 .stack/bin/golangci-lint run --allow-serial-runners ./...

# A test binary runs one cluster at a time, so -p 2 allows two at once. Go's
# cache cannot see the binaries that end-to-end tests run, hence -count=1. Vetting is
# lint's job, and would analyse every dependency again for the race build.
test: stack
	go test -vet=off -race -count=1 -p 2 -timeout 20m ./...

demo: build stack
	@CGO_ENABLED=0 go run ./test/demo

# One after another: a benchmark needs the machine to itself.
bench: build stack
	@tools/install.sh opentofu
	@set -e; export CGO_ENABLED=0; \
	benchmarks=$$(go list -f '{{if eq .Name "main"}}{{.ImportPath}}{{end}}' ./test/bench/...); \
	failed=0; \
	for b in $$benchmarks; do echo "== $${b##*/}"; go run $$b || failed=1; done; \
	exit $$failed
