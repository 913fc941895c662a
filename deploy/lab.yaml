# The lab, in a container with no network. See docs/containers.md.
name: bubblet-lab

services:
  # Stays up and idle, so that the run and the observer can each be started in it.
  lab:
    extends: {file: common.yaml, service: bubblet}
    entrypoint: [tini, --, sleep, infinity]
    network_mode: none
    # Scenarios plant files at absolute paths, so the sandbox needs a user namespace and mounts in it.
    # The container still has no capability and no root.
    security_opt:
      - seccomp=lab-seccomp.json # Docker's own filter refuses namespaces
      - apparmor=unconfined # Docker's own profile refuses every mount
      - systempaths=unconfined # the kernel gives no new /proc while parts of the old one are covered
    environment:
      BUBBLET_LAB: /data/runs
      XDG_CACHE_HOME: /models
      HF_HUB_OFFLINE: "1"
      MPLCONFIGDIR: /tmp/matplotlib
    working_dir: /data
    volumes: ["models:/models:ro", "runs:/data"]
    healthcheck: {disable: true}

  # The only container with a network. It downloads a model, and runs nothing that one wrote.
  fetch:
    extends: {file: common.yaml, service: bubblet}
    profiles: [fetch]
    entrypoint:
      - tini
      - --
      - python
      - -c
      - |
        import sys
        from bubblet import InputError
        from bubblet.lab.models import DEFAULT_MODEL, fetch
        try:
            print(*map(fetch, sys.argv[1:] or [DEFAULT_MODEL]), sep="\n")
        except InputError as error:
            sys.exit(str(error))
    environment:
      XDG_CACHE_HOME: /models
      HF_TOKEN:
    volumes: ["models:/models"]
    healthcheck: {disable: true}

volumes:
  models:
  runs:
