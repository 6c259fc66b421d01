# The whole system on one machine: docker compose up --build
# Only the gateway is published, at http://127.0.0.1:8000. See docs/deployment.md.
name: nextclick

x-variables: &variables
  NEXTCLICK_KAFKA: kafka:9092
  NEXTCLICK_REDIS: redis://:${SERVER_PASSWORD:-nextclick}@redis:6379/0
  NEXTCLICK_DATABASE: postgresql://nextclick:${SERVER_PASSWORD:-nextclick}@postgres:5432/nextclick

x-nextclick: &nextclick
  build:
    context: .
    dockerfile: deploy/Dockerfile
  env_file: [{path: .env, required: false}]
  restart: unless-stopped
  stop_grace_period: 60s
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  depends_on:
    kafka: {condition: service_healthy}
    redis: {condition: service_healthy}
    postgres: {condition: service_healthy}
  healthcheck: &healthcheck
    test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:9464/readyz')"]
    interval: 10s
    start_period: 60s

services:
  gateway:
    <<: *nextclick
    command: [serve, --host, 0.0.0.0, --port, "8000"]
    environment:
      <<: *variables
      NEXTCLICK_ADMIN_TOKEN: ${NEXTCLICK_ADMIN_TOKEN:-}
      NEXTCLICK_SERVE_ALLOWED_HOSTS: '${NEXTCLICK_SERVE_ALLOWED_HOSTS:-["gateway"]}'
      NEXTCLICK_SERVE_MONITOR_HOST: 0.0.0.0
      NEXTCLICK_SERVE_MONITOR_PORT: "9464"
    ports: ["127.0.0.1:8000:8000"]
    volumes: ["data:/data"]
    healthcheck:
      <<: *healthcheck
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/healthz')"]

  worker:
    <<: *nextclick
    command: [worker]
    environment:
      <<: *variables
      NEXTCLICK_WORKER_MONITOR_HOST: 0.0.0.0
      NEXTCLICK_WORKER_MONITOR_PORT: "9464"
    volumes: ["data:/data"]

  agents:
    <<: *nextclick
    command: [agents, --monitor-host, 0.0.0.0, --monitor-port, "9464"]
    environment: *variables

  kafka:
    image: apache/kafka:4.2.2
    restart: unless-stopped
    environment:
      KAFKA_NODE_ID: "1"
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: PLAINTEXT://:9092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://kafka:9092
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: "0"
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: "1"
    volumes: ["kafka:/var/lib/kafka/data"]
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-broker-api-versions.sh, --bootstrap-server, "kafka:9092"]
      interval: 30s
      start_period: 60s

  redis:
    image: redis:8-alpine
    restart: unless-stopped
    command: [redis-server, --save, "", --requirepass, "${SERVER_PASSWORD:-nextclick}"]
    environment:
      REDISCLI_AUTH: ${SERVER_PASSWORD:-nextclick}
    healthcheck:
      test: [CMD, redis-cli, ping]
      interval: 5s

  postgres:
    image: postgres:18-alpine
    restart: unless-stopped
    environment:
      POSTGRES_USER: nextclick
      POSTGRES_PASSWORD: ${SERVER_PASSWORD:-nextclick}
    volumes: ["postgres:/var/lib/postgresql"]
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, nextclick]
      interval: 5s
      start_period: 60s

volumes:
  data:
  kafka:
  postgres:
