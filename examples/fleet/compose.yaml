# An owner, one machine and a Temporal server, on one host. docs/fleet.md has the steps.
# `docker compose config` accepts this file. It has never been run.
name: greenlit

x-greenlit: &greenlit
  build:
    context: ../..
    dockerfile: examples/fleet/Dockerfile
  init: true
  restart: unless-stopped
  depends_on:
    temporal:
      condition: service_healthy

services:
  # The development server. It loses nothing that matters when it restarts: the owner starts each workflow again.
  temporal:
    image: temporalio/temporal:1.7.0
    command: [server, start-dev, --ip, 0.0.0.0, --headless]
    restart: unless-stopped
    healthcheck:
      test: [CMD, temporal, operator, cluster, health]
      interval: 5s
      retries: 12

  owner:
    <<: *greenlit
    command: [serve, --temporal, "temporal:7233", --listen, 0.0.0.0, --port, "7447"]
    ports: ["127.0.0.1:7447:7447"]
    volumes:
      - owner:/home/greenlit
      # Your job files.
      - ${JOBS:-./jobs}:/jobs

  # Docker's usual profile allows no namespaces, so runs get the Landlock sandbox.
  machine:
    <<: *greenlit
    command: [fleet, work, --temporal, "temporal:7233", --slots, "2"]
    environment: [ANTHROPIC_API_KEY, OPENAI_API_KEY]
    # Time to hand its runs back.
    stop_grace_period: 1m
    volumes:
      - machine:/home/greenlit

volumes:
  owner:
  machine:
