# Kafka, Redis, a learner, the trainer and the API. Every port is open on loopback only.
#
#   docker compose up --scale learner=3
#   docker compose exec api cat api-key

x-stream-rec: &stream-rec
  build: .
  init: true
  restart: unless-stopped
  stop_grace_period: 1m
  environment: &addresses
    STREAM_REC_KAFKA: kafka:19092
    STREAM_REC_REDIS: redis://redis:6379
    STREAM_REC_SCALE: ${STREAM_REC_SCALE:-}
  depends_on:
    kafka: {condition: service_healthy}
    redis: {condition: service_healthy}

services:
  kafka:
    image: apache/kafka:4.1.0
    restart: unless-stopped
    ports: ["127.0.0.1:9092:9092"]
    volumes: ["kafka:/var/lib/kafka/data"]
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_LISTENERS: INSIDE://:19092,HOST://:9092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: INSIDE://kafka:19092,HOST://127.0.0.1:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INSIDE:PLAINTEXT,HOST:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"  # such a topic would drop its records after a week
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-cluster.sh, cluster-id, --bootstrap-server, "kafka:19092"]
      interval: 30s
      timeout: 20s
      start_period: 2m

  redis:
    image: redis:8
    restart: unless-stopped
    command: [redis-server, --appendonly, "yes", --maxmemory-policy, noeviction]
    ports: ["127.0.0.1:6379:6379"]
    volumes: ["redis:/data"]
    healthcheck:
      test: [CMD-SHELL, "redis-cli ping | grep -q PONG"]
      interval: 5s
      start_period: 2m

  learner:
    <<: *stream-rec
    # As many learners as there are partitions can share the work; more stand by.
    command: [stream-rec, consume, --partitions, "${STREAM_REC_PARTITIONS:-6}"]

  trainer:
    <<: *stream-rec
    command: [stream-rec, train]

  api:
    <<: *stream-rec
    ports: ["127.0.0.1:8000:8000"]
    volumes: ["api:/data"]
    environment:
      <<: *addresses
      STREAM_REC_API_KEY: ${STREAM_REC_API_KEY:-}
    command:
      - sh
      - -ec
      - |
        if [ -z "$$STREAM_REC_API_KEY" ]; then
          [ -s api-key ] || (umask 077; python -c 'import secrets; print(secrets.token_hex())' > api-key)
          export STREAM_REC_API_KEY="$$(cat api-key)"
          echo "To see the API key: docker compose exec api cat api-key"
        fi
        exec stream-rec serve --host 0.0.0.0 --port 8000
    healthcheck:
      test:
        - CMD
        - python
        - -c
        - import urllib.request as web; web.urlopen('http://127.0.0.1:8000/healthz')
      interval: 10s
      start_period: 30s

volumes:
  api:
  kafka:
  redis:
