# The HTTP service on one host. See docs/containers.md.
name: bubblet

services:
  bubblet:
    extends: {file: common.yaml, service: bubblet}
    ports: ["${BUBBLET_LISTEN:-127.0.0.1:8080}:8080"]
    volumes: ["data:/data"]
    restart: unless-stopped

volumes:
  data:
