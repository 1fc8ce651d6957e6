# The servers of `genjin dev --servers-only`, for people with Docker:
#   docker compose -f temporal-dev.yml up --wait
# For development only: they have no real credentials, so their ports are published on loopback alone.
name: genjin

services:
  temporal:
    image: temporalio/temporal:1.7.0
    command:
      - server
      - start-dev
      - --ip=0.0.0.0
      - --db-filename=/home/temporal/temporal.db
      - --sqlite-pragma=journal_mode=WAL
      - --sqlite-pragma=synchronous=FULL
    environment:
      GOGC: "400"
    ports:
      - 127.0.0.1:7233:7233
      - 127.0.0.1:8233:8233
    volumes:
      # The image's user cannot write to a volume mounted elsewhere.
      - temporal:/home/temporal
    healthcheck:
      test: [CMD, temporal, operator, cluster, health, --address=127.0.0.1:7233]
      interval: 5s
      retries: 24

  mongo:
    image: mongo:8.3.7
    command: [--quiet, --wiredTigerCacheSizeGB=0.5]
    environment:
      # The image sets this to 0, and MongoDB 8 then refuses to start on Linux 6.19 or later.
      GLIBC_TUNABLES: glibc.pthread.rseq=1
    ports:
      - 127.0.0.1:27017:27017
    volumes:
      - mongo:/data/db
    healthcheck:
      test: [CMD, mongosh, --quiet, --eval, "db.adminCommand('ping')"]
      interval: 10s
      retries: 12

  rabbit:
    image: rabbitmq:4.2.5
    # RabbitMQ files its data under the host's name, which would change with each new container.
    hostname: rabbit
    ports:
      - 127.0.0.1:5672:5672
    volumes:
      - rabbit:/var/lib/rabbitmq
    healthcheck:
      # Run as root, the check could create an Erlang cookie that the broker cannot read.
      test: [CMD, gosu, rabbitmq, rabbitmq-diagnostics, --quiet, check_port_connectivity]
      interval: 10s
      retries: 12

volumes:
  temporal:
  mongo:
  rabbit:
