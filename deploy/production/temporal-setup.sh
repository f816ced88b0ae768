#!/bin/sh
# Prepares Temporal's databases ("schema") or its namespace ("namespace"). Both are safe to repeat.
set -eu

# schema DATABASE SCHEMA
schema() {
	tool="temporal-sql-tool --plugin postgres12 --ep ${SQL_HOST:-postgres} -p ${SQL_PORT:-5432} -u temporal --db $1"
	$tool setup-schema -v 0.0
	$tool update-schema --schema-name "postgresql/v12/$2"
}

case $1 in
schema)
	schema temporal temporal
	schema temporal_visibility visibility
	;;
namespace)
	for _ in $(seq 60); do
		temporal operator namespace describe --namespace default ||
			temporal operator namespace create --namespace default --retention 72h || true
		# The server describes a new namespace some seconds before it serves it.
		temporal workflow count --namespace default && exit
		sleep 1
	done
	exit 1
	;;
esac
