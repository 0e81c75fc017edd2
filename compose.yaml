# One container for each process. See docs/operations.md.
name: faqgen

x-faqgen: &faqgen
  build:
    context: .
    args:
      - PIP_INDEX_URL
      - TORCH_INDEX_URL
  env_file: .env
  environment:
    FAQGEN_DATABASE_URL: postgresql://faqgen:${POSTGRES_PASSWORD:?set it in .env, from openssl rand -hex 24}@postgres/faqgen
    FAQGEN_REDIS_URL: redis://:${REDIS_PASSWORD:?set it in .env, from openssl rand -hex 24}@redis:6379/0
    # Override any host directories that .env sets.
    FAQGEN_HOME: /data
    FAQGEN_MODELS: /models/converted
  volumes:
    - models:/models
  depends_on:
    postgres:
      condition: service_healthy
    redis:
      condition: service_started
  init: true
  restart: unless-stopped
  stop_grace_period: 30s
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  web:
    <<: *faqgen
    command: [web, --host, 0.0.0.0]
    ports:
      - 127.0.0.1:8000:8000

  # A worker has no port to check. /metrics and the status page tell which are alive.
  heavy:
    <<: *faqgen
    command: [worker, --kind, heavy]
    healthcheck:
      disable: true

  light:
    <<: *faqgen
    command: [worker, --kind, light]
    healthcheck:
      disable: true

  postgres:
    image: pgvector/pgvector:pg17-trixie
    environment:
      POSTGRES_USER: faqgen
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env, from openssl rand -hex 24}
    volumes:
      - database:/var/lib/postgresql/data
    healthcheck:
      # Over TCP, since the server that sets up a new database listens only on its socket.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, faqgen]
      interval: 5s
      retries: 12
    restart: unless-stopped

  redis:
    image: redis:7.2
    command:
      - redis-server
      - --save
      - ""
      - --requirepass
      - ${REDIS_PASSWORD:?set it in .env, from openssl rand -hex 24}
    restart: unless-stopped

volumes:
  database:
  models:
