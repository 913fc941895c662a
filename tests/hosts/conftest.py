"""The weaker hosts, each with an installation of bubblet that its user can read."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from rig.installation import SYSTEM_PYTHON, install, system_python_matches
from tests.conftest import need, need_profile
from tests.hosts import simulate

PRIVILEGED = os.geteuid() == 0


class Hosts:
    """Runs Python as one of `simulate.HOSTS`, in a home folder that its user owns."""

    def __init__(self, home):
        self.home, self._lent = home, []
        self.python = install(
            home / "venv", ["numpy", "pyseccomp"], SYSTEM_PYTHON if PRIVILEGED else sys.executable
        )
        # No XDG_RUNTIME_DIR, so no systemd answers.
        self.environment = {"HOME": str(home), "LANG": "C.UTF-8", "PATH": os.environ["PATH"]}
        if PRIVILEGED:
            self._lend_rust()
            for path in (home, *home.rglob("*")):
                os.lchown(path, simulate.USER, simulate.USER)
        else:
            self.environment["RUSTUP_HOME"] = os.environ.get("RUSTUP_HOME", str(Path.home() / ".rustup"))

    def _lend_rust(self):
        if shutil.which("rustc"):
            sysroot = subprocess.check_output(["rustc", "--print", "sysroot"], text=True).strip()
            (self.home / "rust").mkdir()
            self._lent.append((sysroot, self.home / "rust"))
            self.environment["PATH"] = f"{self.home}/rust/bin:{os.environ['PATH']}"

    def run(self, host, *arguments, input=""):
        if simulate.HOSTS[host].needs_landlock:
            need_profile("landlock")
        return subprocess.run(
            [self.python, *map(str, arguments)],
            preexec_fn=lambda: simulate.become(simulate.HOSTS[host], self._lent),
            env=self.environment,
            cwd=self.home,
            input=input,
            capture_output=True,
            text=True,
        )

    def bubblet(self, host, *arguments, input=""):
        return self.run(host, "-m", "bubblet", *arguments, input=input)

    def json(self, host, script):
        """What a script printed. It must succeed."""
        done = self.run(host, "-", input=script)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    def cases(self, host, source, inputs=("",), **limits):
        """A Python program's cases, as JSON."""
        return self.json(
            host,
            "import bubblet, json\n"
            f"report = bubblet.run({source!r}, {inputs!r}, limits=bubblet.Limits(**{limits!r}))\n"
            "print(json.dumps(report.to_json()['cases']))",
        )

    def copy(self, path):
        """A copy of the file that the user can read."""
        return Path(shutil.copyfile(path, self.home / path.name))


@pytest.fixture(scope="session")
def hosts():
    need_profile("namespaces")  # to simulate a host in
    need(not PRIVILEGED or system_python_matches(), f"{SYSTEM_PYTHON} of the same version as this Python")
    with tempfile.TemporaryDirectory(prefix="bubblet-hosts-") as home:
        os.chmod(home, 0o755)
        yield Hosts(Path(home))
