# Build from the repository's root: docker build -f docker/Dockerfile -t runyard .
FROM python:3.13-slim-trixie AS build
WORKDIR /source
COPY pyproject.toml constraints.txt README.md ./
COPY migrations migrations
COPY app app
RUN python -m venv /opt/runyard \
 && /opt/runyard/bin/pip install --no-cache-dir --constraint constraints.txt '.[aws,google,azure]'

FROM python:3.13-slim-trixie
# What agents find in their sandbox, beside Python. Add your own tools in an image that starts FROM this one.
RUN apt-get update \
 && apt-get install --yes --no-install-recommends ca-certificates curl git nodejs npm ripgrep tini \
 && rm -rf /var/lib/apt/lists/*
COPY --from=build /opt/runyard /opt/runyard
RUN ln -s /opt/runyard/bin/runyard /usr/local/bin/runyard

ENV RUNYARD_DATA_DIR=/data
VOLUME /data
EXPOSE 8000
HEALTHCHECK --interval=10s --start-period=30s CMD ["curl", "-fsS", "http://127.0.0.1:8000/readyz"]
# The service stays root so that it can give each session a uid of its own. No run is ever root.
ENTRYPOINT ["tini", "--", "runyard"]
CMD ["serve", "--host", "0.0.0.0"]
