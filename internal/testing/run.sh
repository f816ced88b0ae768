#!/bin/sh
# Runs a command that runs tests, such as "go test ./...", from the module's root, with less work for the processor.
set -eu

export GOTMPDIR="${GOTMPDIR:-${TMPDIR:-/tmp}}"
build=$(mktemp -d "$GOTMPDIR/tidings-build-XXXXXX") data=
trap 'rm -rf "$build" ${data:+"$data"}' EXIT
trap 'exit 1' INT TERM HUP

# The servers' data goes in memory, where 6 GB are free for it. Tests kill servers but never the machine, so they cannot tell.
free=$(df -Pk /dev/shm 2>/dev/null | awk 'NR == 2 {print $4}')
if [ -z "${TMPDIR:-}" ] && [ "${free:-0}" -ge 6000000 ]; then
	data=$(mktemp -d /dev/shm/tidings-XXXXXX)
	chmod 755 "$data" # under root, the servers run as "nobody"
	export TMPDIR="$data"
fi

# The compiler, the linker and Temporal collect garbage less often.
export GOGC="${GOGC:-400}"

# Otherwise each package that runs the program links it again.
if [ -z "${TIDINGS_BIN:-}" ]; then
	export TIDINGS_BIN="$build/tidings"
	go build -buildvcs=false -ldflags='-s -w' -o "$TIDINGS_BIN" ./cmd/tidings
fi

"$@"
