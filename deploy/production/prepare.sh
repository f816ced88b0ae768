#!/bin/sh
# The first run makes the passwords and site/. Each later run applies site/tidings.yaml and gives the broker its grants.
set -eu
cd "$(dirname "$0")"
umask 077

if [ ! -e .env ]; then
	mkdir -p site/tls broker
	[ -e site/tidings.yaml ] || cp tidings.yaml site/
	{
		echo "SOURCE="
		echo "PUBLIC_ADDRESS=127.0.0.1"
		echo "RUN_AS=$(id -u):$(id -g)"
		for name in POSTGRES STORE TEMPORAL MQTT GRAFANA; do
			echo "${name}_PASSWORD=$(od -An -N24 -tx1 /dev/urandom | tr -d ' \n')"
		done
	} >.env
	echo "Set SOURCE in .env, edit site/tidings.yaml, put cert.pem and key.pem in site/tls, and run this again."
	exit
fi

# The key that encrypts the revisions. The container cannot make it, as site/ is read-only there.
[ -e site/key ] || od -An -N32 -tx1 /dev/urandom | tr -d ' \n' >site/key

docker compose build tidings
docker compose run --rm -T tidings apply
docker compose run --rm -T tidings acl mosquitto >broker/acl.new
docker compose run --rm -T tidings acl mosquitto --accounts >broker/passwords.new
mv broker/acl.new broker/acl
mv broker/passwords.new broker/passwords
running=$(docker compose ps --quiet mosquitto)
[ -z "$running" ] || docker compose exec -T mosquitto kill -HUP 1
docker compose up --detach
