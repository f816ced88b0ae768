version: "2"

run:
  tests: true

issues:
  max-issues-per-linter: 0
  max-same-issues: 0

formatters:
  enable: [gofmt]

linters:
  default: standard
  enable: [bodyclose, depguard, errorlint, lll, nilerr]
  settings:
    lll: {line-length: 140, tab-width: 4}
    errcheck:
      exclude-functions: # a loop that tests its context anyway may ignore the error
        - github.com/tidings/tidings/internal/sleep.For
        - github.com/tidings/tidings/internal/sleep.OrWake
    # Imports point one way: cmd, cli, workers, workflows, activities, then the domain packages.
    # Tests may assemble what they need.
    depguard:
      rules:
        client:
          list-mode: lax
          files: ["${base-path}/client/**", "!$test"]
          allow:
            - github.com/tidings/tidings/client
            - github.com/tidings/tidings/internal/sleep
          deny:
            - {pkg: go.temporal.io, desc: "the public library needs no Temporal"}
            - {pkg: github.com/tidings/tidings, desc: "the public library stands alone"}
        fx:
          files: ["$all", "!${base-path}/workers/**"]
          deny:
            - {pkg: go.uber.org/fx, desc: "only workers assembles a process"}
        workflows:
          files: ["${base-path}/workflows/**", "!$test"]
          deny:
            - {pkg: database/sql, desc: "a workflow is deterministic; do this in an activity"}
            - {pkg: github.com/jackc, desc: "a workflow is deterministic; do this in an activity"}
            - {pkg: github.com/go-sql-driver, desc: "a workflow is deterministic; do this in an activity"}
            - {pkg: modernc.org/sqlite, desc: "a workflow is deterministic; do this in an activity"}
            - {pkg: github.com/redis, desc: "a workflow is deterministic; do this in an activity"}
            - {pkg: github.com/eclipse/paho.mqtt.golang, desc: "a workflow is deterministic; do this in an activity"}
            - {pkg: net/http, desc: "a workflow is deterministic; do this in an activity"}
        engines:
          list-mode: lax
          files: ["$all", "!$test", "!${base-path}/workers/**", "!${base-path}/bench/**"]
          allow:
            - github.com/tidings/tidings/internal/source/relay # it reads a feed, and no engine
            - github.com/tidings/tidings/internal/target/sqltarget
          deny:
            - {pkg: github.com/tidings/tidings/internal/source/, desc: "only workers knows an engine; use the contract in source"}
            - {pkg: github.com/tidings/tidings/internal/target/, desc: "only workers knows an engine; use the contract in target"}
        below-cli:
          files: ["$all", "!$test", "!${base-path}/cmd/**", "!${base-path}/internal/cli/**"]
          deny:
            - {pkg: github.com/tidings/tidings/internal/cli, desc: "only cmd calls the command line"}
        below-workers:
          files: ["${base-path}/workflows/**", "${base-path}/activities/**", "!$test"]
          deny:
            - {pkg: github.com/tidings/tidings/workers, desc: "workers assembles these packages"}
        activities:
          files: ["${base-path}/activities/**", "!$test"]
          deny:
            - {pkg: github.com/tidings/tidings/workflows, desc: "workflows call activities"}
        domain:
          files: ["${base-path}/internal/**", "!$test", "!${base-path}/internal/cli/**", "!${base-path}/internal/demo/**"]
          deny:
            - {pkg: github.com/tidings/tidings/workers, desc: "the domain lies below it"}
            - {pkg: github.com/tidings/tidings/workflows, desc: "the domain lies below it"}
            - {pkg: github.com/tidings/tidings/activities, desc: "the domain lies below it"}
        sides:
          files: ["${base-path}/internal/hub/**", "${base-path}/internal/source/**", "!$test"]
          deny:
            - {pkg: github.com/tidings/tidings/internal/subscriber, desc: "the publishing side does not know the applying side"}
            - {pkg: github.com/tidings/tidings/internal/target, desc: "the publishing side does not know the applying side"}
        test-support:
          files: ["$all", "!$test", "!${base-path}/internal/testing/**", "!${base-path}/bench/**", "!**/sourcetest/**", "!**/targettest/**"]
          deny:
            - {pkg: github.com/tidings/tidings/internal/testing, desc: "only tests and benchmarks use it"}
        servers:
          files: ["${base-path}/internal/localserver/**", "!$test"]
          deny:
            - {pkg: testing, desc: "the demo links this package"}
