"""Building bubblet's image with no registry and no daemon, and the disks on which a guest gets it."""

import os
import shutil
import ssl
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rig.machine import PROJECT

_SUITE = "trixie"
_BASE = "rig-base"


class Builder:
    """buildah, with its store in `cache`. It mounts, so use it in a mount namespace of your own."""

    def __init__(self, cache: Path) -> None:
        self._cache = cache.resolve()
        self._cache.mkdir(parents=True, exist_ok=True)
        self._buildah = ["buildah", "--storage-driver=overlay", f"--root={self._cache}/store"]
        self._buildah += [f"--runroot={self._cache}/run"]

    def base(self) -> None:
        """Make the base image with debootstrap, once."""
        if self._output("images", "--quiet", "--filter", f"reference={_BASE}"):
            return
        tree = self._cache / "base"
        if not tree.exists():
            shutil.rmtree(unfinished := tree.with_suffix(".new"), ignore_errors=True)
            subprocess.run(["debootstrap", "--variant=minbase", _SUITE, unfinished], check=True)
            unfinished.rename(tree)
        for archive in tree.glob("var/cache/apt/archives/*.deb"):
            archive.unlink()
        container = self._output("from", "scratch")
        self._output("add", container, tree, "/")
        self._output("config", "--env", "PATH=/usr/local/bin:/usr/sbin:/usr/bin", container)
        self._output("commit", "--rm", "--format=docker", container, _BASE)
        shutil.rmtree(tree)

    def build(self, name: str, context: Path = PROJECT) -> None:
        """Run a Dockerfile. pip trusts the authorities that this host does, which a mirror may need."""
        with tempfile.NamedTemporaryFile("w") as settings:
            print("[global]\ncert = /run/authorities.pem", file=settings, flush=True)
            options = ["--isolation=chroot", "--layers", "--format=docker", "--pull-never"]
            options += [f"--volume={ssl.get_default_verify_paths().cafile}:/run/authorities.pem:ro"]
            options += [f"--volume={settings.name}:/etc/pip.conf:ro", f"--build-arg=BASE={_BASE}"]
            subprocess.run([*self._buildah, "build", *options, f"--tag={name}", context], check=True)

    def identity(self, name: str) -> str:
        """A hash that changes whenever the image does."""
        return self._output("inspect", "--type=image", "--format={{.FromImageID}}", name)

    def configuration(self, name: str) -> str:
        """The image's user, entry point, health check and so on, as JSON."""
        return self._output("inspect", "--type=image", "--format={{.Config}}", name)

    @contextmanager
    def files(self, name: str) -> Iterator[Path]:
        container = self._output("from", "--pull-never", name)
        try:
            yield Path(self._output("mount", container))
        finally:
            self._output("rm", container)

    def _output(self, *words: str | Path) -> str:
        return subprocess.check_output([*self._buildah, *words], text=True).strip()


def write_disk(tree: Path, disk: Path) -> None:
    disk.unlink(missing_ok=True)  # a running guest keeps the old one
    with open(disk, "wb") as file:
        os.truncate(file.fileno(), 6 << 30)  # sparse
    subprocess.run(["/sbin/mke2fs", "-qF", "-t", "ext4", "-O", "^has_journal", "-d", tree, disk], check=True)
