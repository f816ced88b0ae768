VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo dev)
PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64
PACKAGES ?= ./...
# Each package under test starts its own servers, so few run at once. "make lint" runs vet.
TESTFLAGS ?= -vet=off -count=1 -p 2 -parallel 4 -timeout 20m
SEED ?= 1
FAULTS ?= 150
SOURCE ?= all
CAPTURE ?= all
TARGET ?= all
MIGRATIONS ?= 120

BUILD = CGO_ENABLED=0 go build -ldflags "-s -w -X github.com/tidings/tidings/internal/cli.Version=$(VERSION)"
tool = "$$(deploy/setup.sh which $(1))"

.PHONY: build demo test test-cluster chaos chaos-faults chaos-migrations chaos-mutants lint bench dist

build:
	$(BUILD) -o bin/tidings ./cmd/tidings

# Pass flags as in: make demo ARGS="--for 20s"
demo: build
	deploy/setup.sh demo
	bin/tidings demo $(ARGS)

# gotestsum runs "go test", and ends by listing each skipped or failed test with its reason.
test:
	deploy/setup.sh test
	internal/testing/run.sh $(call tool,gotestsum) -- $(TESTFLAGS) $(PACKAGES)

# The end-to-end and fault tests, on a Temporal server with PostgreSQL that is set up from deploy/production.
test-cluster: export TIDINGS_TEST_CLUSTER = $(CURDIR)/deploy/production
test-cluster:
	deploy/setup.sh cluster
	internal/testing/run.sh $(call tool,gotestsum) -- $(TESTFLAGS) -p 1 -timeout 40m ./e2e ./chaos

# The long fault suite, and the proof that it can fail. docs/runbook.md explains the variables.
CHAOS = SEED=$(SEED) ALONE=1 internal/testing/run.sh go test -vet=off -count=1 -v -timeout 0 -parallel 1 ./chaos -run
chaos: chaos-faults chaos-migrations chaos-mutants

chaos-faults:
	deploy/setup.sh test
	SOURCE=$(SOURCE) CAPTURE=$(CAPTURE) TARGET=$(TARGET) FAULTS=$(FAULTS) $(CHAOS) 'TestFaults|Process'

chaos-migrations:
	deploy/setup.sh test
	CAPTURE=$(CAPTURE) MIGRATIONS=$(MIGRATIONS) $(CHAOS) TestMigrations

chaos-mutants:
	deploy/setup.sh test
	MUTANTS=1 $(CHAOS) TestTheSuiteCanFail

lint:
	deploy/setup.sh lint
	$(call tool,golangci-lint) run ./...
	go vet ./...
	$(call tool,workflowcheck) ./workflows/...

# The main figures, beside the peers. ARGS=all adds the first load and growth; ARGS=-list names every scenario.
bench: build
	deploy/setup.sh bench
	go run ./bench -program bin/tidings $(ARGS)

# git writes both kinds of archive, so no zip program is needed.
dist:
	rm -rf dist
	set -e; for platform in $(PLATFORMS); do \
		os=$${platform%/*} arch=$${platform#*/} program=dist/tidings format=tar.gz; \
		if [ $$os = windows ]; then program=$$program.exe format=zip; fi; \
		name=tidings-$(VERSION)-$$os-$$arch; \
		GOOS=$$os GOARCH=$$arch $(BUILD) -trimpath -o $$program ./cmd/tidings; \
		git archive -o dist/$$name.$$format --prefix=$$name/ --add-file=$$program HEAD \
			CHANGELOG.md CONTRIBUTING.md LICENSE README.md SECURITY.md deploy docs; \
		rm $$program; \
	done
	cd dist && $$(command -v sha256sum || echo shasum -a 256) tidings-* > SHA256SUMS
