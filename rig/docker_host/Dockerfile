# The root disk of the guest that runs Docker. Its kernel reads NVMe and ext4 with no initramfs.
ARG BASE
FROM ${BASE}
RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends \
        apparmor curl docker-cli docker-compose docker.io iproute2 kmod \
    && apt-get download $(apt-cache depends linux-image-cloud-amd64 | awk '/Depends: linux-image/ {print $2}') \
    && dpkg-deb --fsys-tarfile linux-image-*.deb | tar --extract --keep-directory-symlink \
    && depmod $(ls /usr/lib/modules) \
    && rm linux-image-*.deb \
    && apt-get clean
COPY --chmod=755 init /
