# docker compose up --build                     Runyard and Postgres, at http://127.0.0.1:8000
# docker compose --profile cluster up --build   and two more runners, behind nginx at http://127.0.0.1:8080
# Run docker/make-env first: it writes the passwords to .env, and there are no defaults.

x-runyard: &runyard
  image: runyard
  build:
    context: .
    dockerfile: docker/Dockerfile
  environment:
    RUNYARD_DATABASE_URL: postgresql://runyard:${POSTGRES_PASSWORD:?run docker/make-env first}@postgres/runyard
    RUNYARD_ADMIN_KEY: ${RUNYARD_ADMIN_KEY:?run docker/make-env first}
    RUNYARD_SECRET_KEY: ${RUNYARD_SECRET_KEY:?run docker/make-env first}
    RUNYARD_BLOB_URL: file:///blobs
    ANTHROPIC_API_KEY: ${ANTHROPIC_API_KEY:-}
  cap_drop: [ALL]
  # Only what it takes to give each session a uid of its own, and to look after that uid's files and processes.
  cap_add: [CHOWN, DAC_OVERRIDE, FOWNER, KILL, SETGID, SETUID]
  security_opt: ["no-new-privileges:true"]
  stop_grace_period: 20s
  restart: unless-stopped
  depends_on:
    postgres:
      condition: service_healthy

services:
  runyard:
    <<: *runyard
    ports: ["127.0.0.1:8000:8000"]
    volumes: ["data:/data", "blobs:/blobs"]
    networks:
      default:
        aliases: [nodes]

  postgres:
    image: postgres:17
    environment:
      POSTGRES_USER: runyard
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?run docker/make-env first}
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=runyard]
      interval: 2s
      retries: 30
    restart: unless-stopped

  node:
    <<: *runyard
    profiles: [cluster]
    # Each replica has a data folder of its own, which is only a cache of the blobs.
    volumes: ["blobs:/blobs"]
    networks:
      default:
        aliases: [nodes]
    deploy:
      replicas: 2

  proxy:
    image: nginx:1.28
    profiles: [cluster]
    ports: ["127.0.0.1:8080:8080"]
    volumes: ["./docker/nginx.conf:/etc/nginx/conf.d/default.conf:ro"]
    depends_on:
      runyard:
        condition: service_healthy
      node:
        condition: service_healthy
    restart: unless-stopped

volumes:
  blobs:
  data:
  postgres:
