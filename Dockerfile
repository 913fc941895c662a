# bubblet with the toolchains of eight languages. docs/containers.md shows how to use it.
# The base must be Debian 13, or have its package names and Python 3.11 or later.
ARG BASE=debian:13-slim
FROM ${BASE}

# nats-server is a pool's broker. tini passes signals on, which the kernel would not deliver to process 1.
RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends \
        ca-certificates libseccomp2 nats-server tini \
        python3 python3-venv gcc g++ libc6-dev default-jdk-headless nodejs rustc golang-go \
    && apt-get clean \
    && rm -rf /var/lib/apt/lists/*

# Go ships its standard library as source, and every submission would compile it again.
RUN GODEBUG=installgoroot=all CGO_ENABLED=0 go install std && go clean -cache

# Submissions can import what is installed here. The libraries come first, so that a new source reuses them.
ENV PATH=/opt/bubblet/bin:$PATH LANG=C.UTF-8
ARG EXTRAS=all
COPY pyproject.toml /usr/src/bubblet/
RUN python3 -m venv /opt/bubblet \
    && mkdir -p /usr/src/bubblet/src/bubblet \
    && touch /usr/src/bubblet/README.md /usr/src/bubblet/src/bubblet/__init__.py \
    && pip install --no-cache-dir "/usr/src/bubblet[${EXTRAS}]" pytest
COPY README.md LICENSE /usr/src/bubblet/
COPY src /usr/src/bubblet/src
RUN pip install --no-cache-dir --no-deps --force-reinstall /usr/src/bubblet

# A new volume takes its owner from the folder that it covers.
RUN useradd --uid 10001 --user-group --create-home bubblet \
    && install -d -o bubblet -g bubblet /data /models /work
# A number, so that Kubernetes can tell that it is not root.
USER 10001:10001
WORKDIR /work

EXPOSE 8080
# The service audits its host before it listens.
HEALTHCHECK --start-period=5m --timeout=10s \
    CMD ["python", "-ISc", "import http.client as h; c = h.HTTPConnection('127.0.0.1', 8080); c.request('GET', '/healthz'); raise SystemExit(c.getresponse().status != 200)"]
ENTRYPOINT ["tini", "--", "bubblet"]
CMD ["serve", "--host", "0.0.0.0", "--data", "/data/runs", "--tokens", "/data/tokens.json"]
