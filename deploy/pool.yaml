# A front end, workers and their broker. See docs/containers.md.
name: bubblet-pool

services:
  # Draws the broker's token the first time, and writes it in the form that each side reads.
  credentials:
    extends: {file: common.yaml, service: bubblet}
    entrypoint:
      - sh
      - -ec
      - |
        umask 077
        [ -s /data/pool ] || od -An -N32 -tx1 /dev/urandom | tr -d ' \n' >/data/pool
        echo "authorization { token: '$$(cat /data/pool)' }" >/data/broker.conf
    network_mode: none
    volumes: ["credentials:/data"]
    healthcheck: {disable: true}

  broker:
    extends: {file: common.yaml, service: bubblet}
    entrypoint: [tini, --, nats-server]
    command: [--config, /credentials/broker.conf, --jetstream, --store_dir, /data]
    networks: [inside]
    volumes: ["credentials:/credentials:ro", "broker:/data"]
    healthcheck:
      test: [CMD, bash, -c, ": </dev/tcp/127.0.0.1/4222"]
      interval: 10s
    depends_on:
      credentials: {condition: service_completed_successfully}
    restart: unless-stopped

  front:
    extends: {file: common.yaml, service: bubblet}
    command: >-
      serve --host 0.0.0.0 --tokens /data/tokens.json
      --pool nats://broker:4222 --pool-credentials /credentials/pool
    networks: [inside, outside]
    ports: ["${BUBBLET_LISTEN:-127.0.0.1:8080}:8080"]
    volumes: ["credentials:/credentials:ro", "tokens:/data"]
    depends_on:
      broker: {condition: service_healthy}
    restart: unless-stopped

  worker:
    extends: {file: common.yaml, service: bubblet}
    command: worker --pool nats://broker:4222 --pool-credentials /credentials/pool
    networks: [inside]
    volumes: ["credentials:/credentials:ro"]
    # A worker has no port, and exits when its audit fails. `up --wait` fails if the check is disabled.
    healthcheck: {test: [CMD, "true"], interval: 10s}
    depends_on:
      broker: {condition: service_healthy}
    restart: unless-stopped

networks:
  inside: {internal: true}
  outside:

volumes:
  broker:
  credentials:
  tokens:
