# prepare.sh copies this to site/tidings.yaml. Name your entities and grants there.
store: postgres://tidings:${STORE_PASSWORD}@postgres/tidings?sslmode=disable
temporal: {address: "temporal:7233"}
mqtt: {url: "tcp://mosquitto:1883", username: hub, password: "${MQTT_PASSWORD}"}
listen: 0.0.0.0:8480
admin_listen: 0.0.0.0:8481
listen_tls: {cert: /etc/tidings/tls/cert.pem, key: /etc/tidings/tls/key.pem}

hub:
  name: edu
  source: ${SOURCE}
  entities:
    student: {table: student, scope: [city, district, school]}

# include: [schools/grants.yaml]
