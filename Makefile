PREFIX  ?= /usr/local
VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo unknown)

# The lab calls sudo by itself, so Go and its caches stay the user's.
SUDO := $(if $(filter 0,$(shell id -u)),,sudo)
apt-install = { $(SUDO) apt-get -qq update; $(SUDO) env DEBIAN_FRONTEND=noninteractive apt-get -q install -y --no-install-recommends $(1); }
export CGO_ENABLED := 0

AGENT    := bin/ovn-bgp-agent
IN_LAB   := LAB_AGENT=$(CURDIR)/$(AGENT)
ONE_BOOT := $(IN_LAB) go run ./test/lab/oneboot

# The tools' many dependencies stay out of go.mod.
LINT_VERSION := v2.15.0
TOOLS        ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/ovn-bgp-agent
LINT         := $(TOOLS)/golangci-lint-$(LINT_VERSION)/golangci-lint

# The commits whose state this tree must take over, one for each format version,
# oldest first. test/lab/release.go names the same ones.
RELEASES := 31fddf5 7a5fce0

.PHONY: build build-race released install generate lint test-unit test-manifest test test-takeover test-full test-arm64 test-matrix soak soak-race bench packages image demo clean

build:
	go build -ldflags '-s -w -X main.version=$(VERSION)' -o $(AGENT) ./cmd/ovn-bgp-agent

# The race detector needs cgo.
build-race:
	@command -v gcc >/dev/null || $(call apt-install,gcc libc6-dev)
	CGO_ENABLED=1 go build -race -o $(AGENT)-race ./cmd/ovn-bgp-agent

# This needs the history in git. The link bin/released leads to the last release.
released: $(RELEASES:%=bin/released-%/ovn-bgp-agent)
	@ln -sfn released-$(lastword $(RELEASES)) bin/released

bin/released-%/ovn-bgp-agent:
	@git cat-file -e '$*^{commit}' || { echo "commit $* is missing: use a clone with the whole history" >&2; exit 1; }
	mkdir -p $(@D)
	git archive $* | tar -x -C $(@D)
	go build -C $(@D) -buildvcs=false -ldflags '-s -w -X main.version=$*' -o ovn-bgp-agent ./cmd/ovn-bgp-agent

# "sudo make install" often has no Go, so it uses the binary that is there.
install: | $(AGENT)
	install -D -m 755 $(AGENT) $(DESTDIR)$(PREFIX)/bin/ovn-bgp-agent

$(AGENT):
	$(MAKE) build

# The BPF objects are committed, and another clang would give other bytes.
generate:
	@command -v clang-14 >/dev/null && command -v llvm-strip-14 >/dev/null || $(call apt-install,clang-14 llvm-14)
	go generate ./...

ALL_TAGS := lab,full,matrix,takeover

lint: $(LINT)
	go vet -tags $(ALL_TAGS) ./...
	go run ./test/style cmd pkg dataplane loader
	$(LINT) run --allow-serial-runners --build-tags $(ALL_TAGS) ./...
	go vet -C test/manifest ./...
	cd test/manifest && $(LINT) run --allow-serial-runners ./...

$(LINT):
	GOBIN=$(@D) go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(LINT_VERSION)

test-unit: test-manifest
	go test ./...

# This is a module of its own, to keep Kubernetes' types out of the agent's go.mod.
# Go would not notice a change to the manifest, which is outside of that module.
test-manifest:
	go test -C test/manifest -count=1 ./...

# This needs no history, so it works in a shallow clone and in a source archive.
test: build test-manifest
	$(ONE_BOOT) go test -tags lab -timeout 20m ./...

# In these tests, this tree takes over a node from a release.
test-takeover: build released
	$(ONE_BOOT) go test -tags lab,takeover -timeout 20m -run Takeover ./test/e2e

# These run on each kernel.
FAST_PATH := ./loader/fastpath ./dataplane/fastpath

ON_ARM64  := ProgramsFindWhatWasSet|SlotsChange|WriteDuringAPacket|EveryVerdict|ForwardsEveryKind|HitsAreWhat|GuestUsesWhatTheKernelHas|EachPathHits

test-full: build released test-manifest
	$(ONE_BOOT) go test -tags lab,full,takeover -p 3 -timeout 120m ./...
	LAB_KERNEL=6.12 $(ONE_BOOT) go test -tags lab,full -timeout 30m $(FAST_PATH) ./loader/flowcache ./dataplane/flowcache
	LAB_KERNEL=6.1 $(ONE_BOOT) go test -tags lab,full -timeout 30m $(FAST_PATH)
	LAB_KERNEL=6.1 go test -tags lab,full -run GoesOnWithoutTheCache ./test/e2e
	LAB_KERNEL=sid go test -tags lab,full -timeout 30m -run SameFramesArrive ./test/e2e
	$(MAKE) test-arm64

# The arm64 agent and its eBPF programs, in an emulated guest.
test-arm64:
	GOARCH=arm64 $(MAKE) build AGENT=$(AGENT)-arm64
	go build -o bin/onarm64 ./test/lab/onarm64
	LAB_KERNEL=arm64 $(IN_LAB)-arm64 go run ./test/lab/oneboot env GOARCH=arm64 go test -exec $(CURDIR)/bin/onarm64 -tags lab,full -timeout 30m \
		-run '$(ON_ARM64)' ./loader/... ./dataplane/fastpath ./dataplane/flowcache ./test/e2e

test-matrix: build
	$(IN_LAB) test/matrix.sh $(PARTS)

DURATION ?= 10m
SEED     ?= 0
SOAK     := go test -tags lab,full -count=1 -timeout 0 -v -run '^TestSoak$$' ./test/e2e -args -soak=$(DURATION) -seed=$(SEED)

soak: build
	$(IN_LAB) $(SOAK)

soak-race: build-race
	$(IN_LAB)-race $(SOAK)

packages:
	VERSION=$(VERSION) deploy/package.sh

image:
	VERSION=$(VERSION) deploy/image.sh

bench: build
	go build -o bin/bench ./bench
	$(IN_LAB) bin/bench $(ARGS)

demo: build
	@go build -o bin/demo ./test/demo
	@$(IN_LAB) bin/demo $(ARGS)

clean:
	rm -rf bin dist
