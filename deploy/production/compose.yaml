# A hub with its servers on one machine. docs/deployment.md gives the steps.
name: tidings

x-service: &service
  restart: unless-stopped
  security_opt: [no-new-privileges:true]
  logging: {driver: local}

x-temporal-tools: &temporal-tools
  image: temporalio/admin-tools:1.31.0
  restart: on-failure:5
  entrypoint: [/bin/sh, /temporal-setup.sh]
  volumes: [./temporal-setup.sh:/temporal-setup.sh:ro]
  networks: [inner]

services:
  tidings:
    <<: *service
    build: {context: ../.., dockerfile: deploy/Dockerfile}
    user: ${RUN_AS:?run ./prepare.sh} # the owner of site/, whose files are private
    read_only: true
    cap_drop: [ALL]
    env_file: [.env] # any variable that site/tidings.yaml names
    environment:
      SOURCE: ${SOURCE:?set SOURCE in .env to the URL of the source database}
      STORE_PASSWORD: ${STORE_PASSWORD:?run ./prepare.sh}
      MQTT_PASSWORD: ${MQTT_PASSWORD:?run ./prepare.sh}
      # The hub faces the network, so it is not given the other services' own passwords.
      POSTGRES_PASSWORD: ""
      TEMPORAL_PASSWORD: ""
      GRAFANA_PASSWORD: ""
    volumes: [./site:/etc/tidings:ro]
    ports:
      - ${PUBLIC_ADDRESS:-127.0.0.1}:8480:8480 # feed
      - 127.0.0.1:8481:8481 # console and metrics
    networks: [inner, broker, monitoring]
    depends_on:
      postgres: {condition: service_healthy}
      temporal-namespace: {condition: service_completed_successfully}

  postgres:
    <<: *service
    image: postgres:16
    shm_size: 256m
    environment:
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?run ./prepare.sh}
      STORE_PASSWORD: ${STORE_PASSWORD:?run ./prepare.sh}
      TEMPORAL_PASSWORD: ${TEMPORAL_PASSWORD:?run ./prepare.sh}
    command: [postgres, -c, max_connections=200, -c, shared_buffers=512MB, -c, max_wal_size=4GB]
    volumes:
      - postgres:/var/lib/postgresql/data
      - ./databases.sql:/docker-entrypoint-initdb.d/databases.sql:ro
    healthcheck: # over TCP, which stays closed until the databases are made
      {test: [CMD, pg_isready, -h, 127.0.0.1, -U, postgres], interval: 3s, retries: 40}
    networks: [inner]

  temporal-schema:
    <<: *temporal-tools
    command: [schema]
    environment:
      SQL_PASSWORD: ${TEMPORAL_PASSWORD:?run ./prepare.sh}
    depends_on:
      postgres: {condition: service_healthy}

  temporal:
    <<: *service
    image: temporalio/server:1.31.0
    environment:
      DB: postgres12
      DB_PORT: "5432"
      POSTGRES_SEEDS: postgres
      POSTGRES_USER: temporal
      POSTGRES_PWD: ${TEMPORAL_PASSWORD:?run ./prepare.sh}
      BIND_ON_IP: 0.0.0.0
      DYNAMIC_CONFIG_FILE_PATH: /etc/temporal/config/dynamicconfig/tidings.yaml
    volumes: [./temporal.yaml:/etc/temporal/config/dynamicconfig/tidings.yaml:ro]
    healthcheck: {test: [CMD, nc, -z, 127.0.0.1, "7233"], interval: 3s, retries: 60}
    networks: [inner]
    depends_on:
      temporal-schema: {condition: service_completed_successfully}

  temporal-namespace:
    <<: *temporal-tools
    command: [namespace]
    environment: {TEMPORAL_ADDRESS: "temporal:7233"}
    depends_on:
      temporal: {condition: service_healthy}

  temporal-ui:
    <<: *service
    image: temporalio/ui:2.49.1
    environment: {TEMPORAL_ADDRESS: "temporal:7233"}
    ports: ["127.0.0.1:8233:8080"] # it has no login
    networks: [inner, ui]
    depends_on:
      temporal: {condition: service_healthy}

  mosquitto:
    <<: *service
    image: eclipse-mosquitto:2.0
    user: ${RUN_AS:?run ./prepare.sh}
    entrypoint: [mosquitto, -c, /etc/mosquitto.conf]
    read_only: true
    cap_drop: [ALL]
    ulimits: {nofile: 65536}
    volumes:
      - ./mosquitto.conf:/etc/mosquitto.conf:ro
      - ./broker:/broker
      - ./site/tls:/tls:ro
    ports: ["${PUBLIC_ADDRESS:-127.0.0.1}:8883:8883"]
    networks: [broker]

  prometheus:
    <<: *service
    image: prom/prometheus:v3.5.0
    volumes:
      - ./prometheus.yaml:/etc/prometheus/prometheus.yml:ro
      - ../monitoring/alerts.yaml:/etc/prometheus/alerts.yaml:ro
      - prometheus:/prometheus
    networks: [monitoring]

  grafana:
    <<: *service
    image: grafana/grafana:12.1.0
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?run ./prepare.sh}
      GF_ANALYTICS_REPORTING_ENABLED: "false"
    volumes:
      - ./grafana-datasource.yaml:/etc/grafana/provisioning/datasources/tidings.yaml:ro
      - ./grafana-dashboards.yaml:/etc/grafana/provisioning/dashboards/tidings.yaml:ro
      - ../monitoring/dashboard.json:/etc/grafana/dashboards/tidings.json:ro
      - grafana:/var/lib/grafana
    ports: ["127.0.0.1:3000:3000"]
    networks: [monitoring]

networks:
  inner: {internal: true} # the store and Temporal have no way in or out
  broker:
  monitoring:
  ui:

volumes:
  postgres:
  prometheus:
  grafana:
