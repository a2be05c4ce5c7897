VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo dev)
LDFLAGS := -s -w -X github.com/lidgate/lidgate/internal/cli.version=$(VERSION)
TAGS    := $(if $(LIDGATE_CORPUS),-tags corpus)
MODULES := $(patsubst %/package.json,%/node_modules,$(wildcard test/*/package.json))
export CGO_ENABLED := 0
export PATH := $(CURDIR)/.tools/bin:$(PATH)
# A cache that checkouts share reports findings at another checkout's paths.
export GOLANGCI_LINT_CACHE := $(CURDIR)/bin/lint-cache
export LIDGATE_TEST_BINARY := $(CURDIR)/bin/lidgate

.PHONY: build shell install test race fuzz lint bench dist

build:
	go build -trimpath -ldflags '$(LDFLAGS)' -o bin/lidgate ./cmd/lidgate

shell: build
	bin/lidgate run -- bash

install:
	go install -trimpath -ldflags '$(LDFLAGS)' ./cmd/lidgate

# The real clients and servers that the tests drive. Without npm those tests are skipped.
%/node_modules: %/package.json
	@if command -v npm >/dev/null; then cd $* && npm install --no-audit --no-fund --no-package-lock --loglevel=error && touch node_modules; fi

# Go's cache of results does not see that the program under test has changed.
test: build $(MODULES)
	go test -count=1 -trimpath -timeout 18m $(TAGS) $(TESTFLAGS) ./...

# The program is built for the detector too. The packages left out measure its memory or build it themselves.
race: export GORACE := log_path=$(CURDIR)/bin/races/race atexit_sleep_ms=0
race: export LIDGATE_TEST_BINARY := $(CURDIR)/bin/racing/lidgate
race: build $(MODULES)
	rm -rf bin/races && mkdir -p bin/races
	CGO_ENABLED=1 go build -race -o $(LIDGATE_TEST_BINARY) ./cmd/lidgate
	CGO_ENABLED=1 go test -count=1 -race -timeout 60m $$(go list ./... | grep -v '/test/\(limits\|soak\|docs\)$$')
	! grep -r '' bin/races

# Each target in turn, for FUZZTIME. A finding lands in its package's testdata folder.
fuzz:
	git grep -o '^func Fuzz\w*' -- '*_test.go' | while IFS=': ' read -r file _ target; do \
		go test "./$${file%/*}" -run '^$$' -fuzz "^$$target\$$" -fuzztime $(or $(FUZZTIME),1m) -fuzzminimizetime 5x || exit; done

lint:
	golangci-lint run ./...
	cd bench && golangci-lint run ./...
	ruff check .
	cd clients/python && mypy
	for script in examples/*/run; do MYPYPATH=examples mypy --strict --scripts-are-modules $$script || exit; done
	mypy --strict $$(git ls-files 'examples/*.py')

bench: build $(MODULES) bench/node_modules
	cd bench && go test -trimpath -run '^$$' -bench '$(or $(BENCH),.)' -timeout 60m . | tee ../bin/bench.txt | go run ./table

dist:
	VERSION=$(VERSION) LDFLAGS='$(LDFLAGS)' packaging/dist.sh
