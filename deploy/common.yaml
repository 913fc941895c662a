# What the other Compose files extend: the image, with less privilege than Docker gives by default.
services:
  bubblet:
    image: bubblet
    pull_policy: never # it is built here, and a stranger may hold the name in a registry
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    # Compiled programs run from /tmp, and Docker's default for a tmpfs is noexec.
    tmpfs: ["/tmp:exec,mode=1777,size=2g"]
    environment: {XDG_CACHE_HOME: /tmp/cache} # for compiler caches
    pids_limit: 4096
    stop_grace_period: 45s # longer than --drain
