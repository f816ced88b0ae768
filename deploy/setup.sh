#!/bin/sh
# Gets the programs that a goal needs and this machine lacks.
#
#   deploy/setup.sh [demo|test|cluster|lint|bench]   install what is missing; the default is demo
#   deploy/setup.sh which PROGRAM                    print the path of an installed program
#
# Programs come from conda-forge if there is a conda client, else from apt (through sudo) or "go install".
# All but apt's go to the folder TIDINGS_TOOLS. Delete that folder to remove them.
set -eu
umask 022 # under root, the servers run as "nobody"

# internal/localserver/program.go has the same folder and the same search order.
if [ "$(id -u)" = 0 ]; then
	tools=${TIDINGS_TOOLS:-/opt/tidings-tools} as_root=
else
	tools=${TIDINGS_TOOLS:-$HOME/.cache/tidings-tools} as_root=sudo
fi
case $tools in /*) ;; *) tools=$PWD/$tools ;; esac
module=$(dirname "$0")/../go.mod
apt_updated='' lacking=''

say() { echo "setup: $*" >&2; }

# usable PROGRAM PATH
usable() {
	[ -x "$2" ] || return 1
	case $1 in
	mysqld) ! "$2" --version | grep -q MariaDB ;;
	golangci-lint) # built with a Go at least as new as the module's, and of version 2, which added "fmt"
		built=$("$2" version 2>&1 | sed -n 's/.* built with go1\.\([0-9]*\).*/\1/p')
		[ "${built:-0}" -ge "$(sed -n 's/^go 1\.\([0-9]*\).*/\1/p' "$module")" ] &&
			"$2" fmt --help >/dev/null 2>&1
		;;
	esac
}

locate() {
	debian=/usr/lib/postgresql/$(newest_debian_postgres)/bin/$1
	for path in "$(command -v "$1" || true)" "$debian" "/usr/sbin/$1" "$tools"/*/bin/"$1" "$tools"/*/sbin/"$1"; do
		if usable "$1" "$path"; then
			echo "$path"
			return
		fi
	done
	return 1
}

have() { locate "$1" >/dev/null; }

# from_conda FOLDER PACKAGE...
from_conda() {
	client=$(command -v micromamba || command -v mamba || command -v conda) || return 1
	prefix=$tools/$1
	shift
	say "installing $* from conda-forge in $prefix"
	mkdir -p "$tools" || return 1
	"$client" create -y -q -p "$prefix" --override-channels -c conda-forge "$@" >&2
}

# may_apt is false where sudo would have to ask for a password and has no terminal to ask at.
may_apt() {
	command -v apt-get >/dev/null || return 1
	[ -z "$as_root" ] || { command -v sudo >/dev/null && { sudo -n true 2>/dev/null || [ -t 0 ]; }; }
}

# from_apt PACKAGE...
from_apt() {
	may_apt || return 1
	say "installing $* with ${as_root:+sudo }apt-get"
	if [ -z "$apt_updated" ]; then
		$as_root apt-get update -qq >&2 || return 1
		apt_updated=yes
	fi
	$as_root env DEBIAN_FRONTEND=noninteractive \
		apt-get install -y -qq --no-install-recommends -o DPkg::Lock::Timeout=300 "$@" >&2
}

# from_apt_idle PACKAGE installs a server that would listen on every address, and keeps it from running as a service.
# Debian's packages neither start nor enable a unit that is masked.
from_apt_idle() {
	may_apt || return 1
	units="$1.service"
	[ "$1" != rabbitmq-server ] || command -v epmd >/dev/null || units="$units epmd.service epmd.socket"
	if [ -d /etc/systemd/system ]; then
		for unit in $units; do
			[ -e "/etc/systemd/system/$unit" ] || $as_root ln -s /dev/null "/etc/systemd/system/$unit" || return 1
		done
		say "masked $units; to use the service, run: systemctl unmask $units"
	fi
	# Without systemd, policy-rc.d decides. An existing one belongs to the administrator and is left alone.
	policy=/usr/sbin/policy-rc.d
	[ ! -e $policy ] || { from_apt "$1"; return; }
	printf '#!/bin/sh\nexit 101\n' | $as_root install -m 755 /dev/stdin $policy || return 1
	trap '$as_root rm -f $policy' EXIT
	trap 'exit 1' INT TERM HUP
	from_apt "$1" && status=0 || status=$?
	$as_root rm -f $policy
	trap - EXIT INT TERM HUP
	return $status
}

# from_go PACKAGE@VERSION
from_go() {
	say "building $1 in $tools/go; a large program takes up to ten minutes"
	GOBIN=$tools/go/bin CGO_ENABLED=0 go install "$1"
}

# get PROGRAM ROUTE... runs each ROUTE, an install command, until the program is installed.
get() {
	program=$1
	shift
	for route; do
		have "$program" || $route || true
	done
	have "$program"
}

need() {
	get "$@" && return
	say "cannot get $1. Put it on PATH, or install micromamba, mamba or conda and run this again."
	exit 1
}

# want installs an optional server. If that fails, the server's tests are skipped.
want() { get "$@" || lacking="$lacking $1"; }

demo() {
	need postgres "from_conda postgresql postgresql=15" "from_apt postgresql"
	need mosquitto "from_conda mosquitto mosquitto" "from_apt mosquitto"
	# Later versions have a "replace" line, which "go install" refuses.
	need temporal "from_conda temporal temporalio-cli" "from_go github.com/temporalio/cli/cmd/temporal@v1.5.1"
}

# OpenSearch 2 fails on newer JDKs, and without a plugins folder, which it may not create as "nobody".
opensearch_from_conda() {
	from_conda opensearch opensearch=2.19.1 openjdk=21 && mkdir -p "$tools/opensearch/libexec/opensearch/plugins"
}

tests() {
	# The browser test needs WebSocket, which Debian's Mosquitto has and conda-forge's lacks.
	[ -x /usr/sbin/mosquitto ] || from_apt_idle mosquitto || true
	demo
	need gotestsum "from_go gotest.tools/gotestsum@v1.13.0"
	want redis-server "from_conda redis redis-server" "from_apt redis-server"
	want mariadb-install-db "from_apt mariadb-server-core mariadb-client-core"
	want pgbouncer "from_apt pgbouncer"
	want chromium "from_apt chromium"
	want promtool "from_apt_idle prometheus"
	want rabbitmq-server "from_apt_idle rabbitmq-server"
	want mysqld "from_conda mysql mysql-server=8.4" # Debian has neither MySQL nor OpenSearch
	want opensearch opensearch_from_conda
	[ -z "$lacking" ] || say "WARNING: cannot get$lacking. Their tests will be skipped, or fail if CI=true."
}

# temporal_from_go FOLDER NAME builds a program of Temporal's server, under the name that Temporal's images give it.
temporal_from_go() {
	from_go "go.temporal.io/server/cmd/$1@v1.30.4" && mv "$tools/go/bin/${1##*/}" "$tools/go/bin/$2"
}

# Neither conda-forge nor Debian has the server that runs on PostgreSQL.
cluster() {
	tests
	need temporal-server "temporal_from_go server temporal-server"
	need temporal-sql-tool "temporal_from_go tools/sql temporal-sql-tool"
}

lint() {
	need golangci-lint "from_conda golangci-lint golangci-lint=2.12.2" \
		"from_go github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.15.0"
	need workflowcheck "from_go go.temporal.io/sdk/contrib/tools/workflowcheck@v0.6.0"
}

# The peers need extensions that are built for Debian's own PostgreSQL, so that one is installed with them.
peers() {
	if ! command -v apt-get >/dev/null; then
		say "WARNING: Bucardo and Londiste come only from Debian's packages; the benchmark cannot compare with them here."
		return
	fi
	[ -n "$(newest_debian_postgres)" ] || from_apt postgresql || true
	version=$(newest_debian_postgres)
	extensions=/usr/share/postgresql/$version/extension
	if have bucardo && have londiste && have pgqd && [ -e "$extensions/plperlu.control" ] && [ -e "$extensions/londiste.control" ]; then
		return
	fi
	from_apt bucardo "postgresql-plperl-$version" pgqd python3-londiste \
		"postgresql-$version-pgq3" "postgresql-$version-pgq-node" "postgresql-$version-londiste-sql" ||
		say "WARNING: cannot get Bucardo and Londiste; the benchmark cannot compare with them."
}

newest_debian_postgres() {
	for path in /usr/lib/postgresql/[1-9][0-9]/bin/postgres; do
		[ ! -x "$path" ] || echo "$path"
	done | tail -n 1 | cut -d/ -f5
}

case "$#:${1:-demo}" in
[01]:demo) demo ;;
1:test) tests ;;
1:cluster) cluster ;;
1:lint) lint ;;
1:bench) peers; demo ;;
2:which) locate "$2" || { say "$2 is not installed"; exit 1; } ;;
*) say "usage: $0 [demo|test|cluster|lint|bench], or $0 which PROGRAM"; exit 2 ;;
esac
