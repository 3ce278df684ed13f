# A head, any number of workers, and one job. See docs/deploy.md.
name: distributed-td

x-node: &node
  image: distributed-td:0.1.0
  pull_policy: never
  init: true
  shm_size: 1280m # above the object store's size
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  environment: &environment
    RAY_AUTH_TOKEN: ${RAY_AUTH_TOKEN:?set it to a long random secret}

services:
  head:
    <<: *node
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    command: >-
      ray start --block --head --port=6379 --num-cpus=0 --include-dashboard=false
      --object-store-memory=1000000000
    healthcheck:
      test: [CMD, ray, health-check, "--address=127.0.0.1:6379"]
      interval: 10s
      start_period: 60s

  worker:
    <<: *node
    scale: 2
    restart: unless-stopped # Ray ends a node that was cut off
    command: ray start --block --address=head:6379 --object-store-memory=1000000000
    depends_on: &head
      head:
        condition: service_healthy

  # A node without CPUs, which gets the learner and no actors while a worker is there.
  job:
    <<: *node
    restart: on-failure:5
    stop_grace_period: 2m # to save a large table
    environment:
      <<: *environment
      DTD_TOKEN: ${DTD_TOKEN:?set it to a secret of at least 16 characters}
    command:
      - bash
      - -c
      - >-
        ray start --address=head:6379 --num-cpus=0 --object-store-memory=1000000000 &&
        exec dtd-job /runs/${DTD_RUN:-job} ${DTD_JOB:-Taxi-v4 --actors 4}
        --address head:6379 --host 0.0.0.0 --port 8000
    ports: ["127.0.0.1:8000:8000"] # the HTTP API, and none of Ray's
    volumes: ["runs:/runs"]
    depends_on: *head

volumes:
  runs:
