# A cluster on one machine. It needs Compose 2 or later; see docs/how-to/containers.md.
#
#     docker compose up --detach --wait --scale worker=4
#     . deploy/compose.env
name: jetmill

x-health: &health
  interval: 2s
  timeout: 5s
  start_period: 60s

x-jetmill: &jetmill
  image: ${JETMILL_IMAGE:-jetmill:0.1.0}
  pull_policy: never
  restart: unless-stopped
  healthcheck:
    <<: *health
    test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:50030/readyz"]

x-environment: &environment
  JETMILL_NATS: nats://nats:4222
  AWS_ENDPOINT_URL: http://minio:9000
  AWS_ACCESS_KEY_ID: jetmill
  AWS_SECRET_ACCESS_KEY: ${MINIO_PASSWORD:-jetmill-local}

services:
  nats:
    image: ${NATS_IMAGE:-nats:2.11.9-alpine}
    command: [nats-server, --jetstream, --store_dir, /data, --http_port, "8222"]
    restart: unless-stopped
    ports: ["127.0.0.1:${NATS_PORT:-4222}:4222"]
    volumes: ["nats:/data"]
    healthcheck:
      <<: *health
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8222/healthz"]

  minio:
    image: ${MINIO_IMAGE:-jetmill-minio:2025.01.20}
    pull_policy: never
    build: { context: deploy, dockerfile: minio.Dockerfile }
    # On a single drive, a directory is a bucket.
    entrypoint: [sh, -c, mkdir -p /data/jetmill && exec minio server /data]
    restart: unless-stopped
    environment:
      MINIO_ROOT_USER: jetmill
      MINIO_ROOT_PASSWORD: ${MINIO_PASSWORD:-jetmill-local}
      MINIO_BROWSER: "off"
      MINIO_UPDATE: "off"
    ports: ["127.0.0.1:${MINIO_PORT:-9000}:9000"]
    volumes: ["minio:/data"]
    healthcheck:
      <<: *health
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:9000/minio/health/cluster"]

  coordinator:
    <<: *jetmill
    build: .
    command: [coordinator, --store, "s3://jetmill/store", --http, "0.0.0.0:50030"]
    environment:
      <<: *environment
      JETMILL_HTTP_TOKEN: ${DASHBOARD_TOKEN:-jetmill-local}
    ports: ["127.0.0.1:${DASHBOARD_PORT:-50030}:50030"]
    depends_on:
      nats: { condition: service_healthy }
      minio: { condition: service_healthy }

  worker:
    <<: *jetmill
    command: [worker, --slots, "${WORKER_SLOTS:-2}"]
    environment:
      <<: *environment
      JETMILL_WORKER_HTTP: 127.0.0.1:50030
      JETMILL_WORKER_GRACE: 20s
    # The worker reads this limit, and takes no more tasks than fit in it.
    mem_limit: ${WORKER_MEMORY:-2g}
    stop_grace_period: 30s
    depends_on:
      coordinator: { condition: service_healthy }

volumes:
  nats:
  minio:
