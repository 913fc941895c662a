"""Judging Java classes by a teacher's JUnit tests. The Java side is in `guest/junit`."""

import binascii
import io
import os
import re
import zipfile
from collections.abc import Generator, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import replace
from pathlib import Path
from typing import Any

from bubblet.judging.backend import Backend
from bubblet.judging.comparison import failed, one_line
from bubblet.judging.crashes import error_line
from bubblet.judging.futures import driven
from bubblet.judging.harness import VERDICTS
from bubblet.model import MIB, Case, Input, Limits, Outcome, Verdict
from bubblet.model.errors import InputError, SandboxError

_GUEST = Path(__file__).parents[2] / "guest" / "junit"
_SYSTEM_JARS = Path("/usr/share/java")
_JUNIT_4 = ("junit4", "hamcrest")
_JUNIT_5 = (
    *("junit-jupiter-api", "junit-jupiter-engine", "junit-jupiter-params", "junit-platform-commons"),
    *(
        "junit-platform-engine",
        "junit-platform-launcher",
        "opentest4j",
        "apiguardian-api",
        "univocity-parsers",
    ),
)
_MANIFEST = "META-INF/MANIFEST.MF"
_HOST_LINKS = re.compile(rb"(?m)^Class-Path: /.*\n(?: .*\n)*")  # a line that starts with a space continues it
_BUILD_LIMITS = Limits(cpu_seconds=60, output_bytes=32 * MIB)
_START_CPU_SECONDS = 3  # for the JVM and JUnit, on top of a test's own limit
_LAST_GUARDED_JAVA = 23

# The judged tests by name, the compiler's complaint about the student's own files, and notes.
Results = tuple[dict[str, Case], Case | None, list[str]]


class JUnitTests:
    """A teacher's tests, listed once and then run against each student's sources."""

    def __init__(self, backend: Backend, files: Mapping[str, bytes], limits: Limits) -> None:
        self._backend = backend
        self._limits = replace(
            limits,
            cpu_seconds=limits.cpu_seconds + _START_CPU_SECONDS,
            wall_seconds=limits.wall_seconds and limits.wall_seconds + 3 * _START_CPU_SECONDS,
        )
        self._build_limits = replace(_BUILD_LIMITS, memory_bytes=max(limits.memory_bytes, 512 * MIB))
        self._sources = _sources("teacher", files)
        self._data = {
            path: content for path, content in files.items() if not path.endswith((".java", ".jar"))
        }
        text = b"".join(self._sources.values())
        self._driver = "JUnit5Driver" if b"org.junit.jupiter" in text else "JUnit4Driver"
        self._jars = _jars(files, text)
        self._builder, self._examiner = (self._compiled(name) for name in ("Build", "Examine"))
        driver = {f"drivers/{self._driver}.java": (_GUEST / f"{self._driver}.java").read_bytes()}
        (case,) = self._build("list", driver).result().cases
        if case.outcome != Outcome.OK:
            raise SandboxError(f"the JUnit tests could not be listed: {failed(case).detail}")
        listed = _unzipped(case.stdout)
        if errors := listed["errors"]:
            raise InputError(f"the JUnit tests cannot be used: {one_line(errors)}")
        self._driver_classes = _classes(listed)
        self._files = dict(line.split("\t") for line in listed.get("tests", b"").decode().splitlines())
        self.names = list(self._files)
        if not self.names:
            raise InputError("the JUnit files hold no test to run")
        self.warnings = []
        if (version := int(listed["version"])) > _LAST_GUARDED_JAVA:
            self.warnings.append(
                f"Java {version} cannot keep a student's code from reflecting on the tests, so a determined"
                f" student could forge results; put Java {_LAST_GUARDED_JAVA} or older first on PATH"
            )

    def submit(self, files: Mapping[str, bytes], batches: Sequence[Sequence[str]]) -> Future[Results]:
        """Each batch of tests runs in JVMs of its own."""
        return driven(self._steps(files, batches))

    def _compiled(self, name: str) -> Any:
        program = self._backend.compile((_GUEST / f"{name}.java").read_bytes(), language="java")
        if program.compile.outcome != Outcome.OK:
            raise SandboxError(
                f"JUnit tests need a JDK of Java 11 or later: {one_line(program.compile.stderr)}"
            )
        return program

    def _build(self, mode: str, files: Mapping[str, bytes]) -> Future[Any]:
        jars = {f"lib/{name}": content for name, content in self._jars.items()}
        given = Input(b"", [mode], {**self._sources, **jars, **files})
        return self._backend.submit(self._builder, [given], language="java", limits=self._build_limits)

    def _steps(
        self, files: Mapping[str, bytes], batches: Sequence[Sequence[str]]
    ) -> Generator[Future[Any], Any, Results]:
        (case,) = (yield self._build("build", _sources("student", files))).cases
        if case.outcome != Outcome.OK:
            reason = f"error: the compiler was stopped: {failed(case).detail}".encode()
            broken = Case(Outcome.COMPILE_ERROR, verdict=Verdict.COMPILE_ERROR)
            return dict.fromkeys(self.names, broken), Case(Outcome.COMPILE_ERROR, stderr=reason), []
        built = _unzipped(case.stdout)
        errors = built.get("errors")
        results = {}
        for name, path in self._files.items():
            if (complaint := built.get(f"failed/{path}")) is not None:  # the student's own error comes first
                first = one_line(re.split(rb"\n(?=\S)", errors or complaint)[0]) or "it does not compile"
                results[name] = Case(Outcome.COMPILE_ERROR, verdict=Verdict.COMPILE_ERROR, detail=first)
        data = {p: c for p, c in files.items() if not re.search(r"\.(java|jar)$|^out(/|$)", p)} | self._data
        for batch in batches:
            while names := [name for name in batch if name not in results]:
                token = os.urandom(16).hex()
                job = {".bubblet/job.zip": self._job(built, names, token)}
                jars = {f".bubblet/{name}": content for name, content in self._jars.items()}
                given = Input(b"", (), data | job | jars)
                report = yield self._backend.submit(
                    self._examiner, [given], language="java", limits=self._limits
                )
                results |= _settled(report.cases[0], token, names)
        compiler = Case(Outcome.COMPILE_ERROR, stderr=errors) if errors else None
        return results, compiler, built.get("notes", b"").decode().splitlines()

    def _job(self, built: Mapping[str, bytes], names: Sequence[str], token: str) -> bytes:
        trusted = set(built["trusted"].decode().replace(".", "/").split())
        entries = {f"trusted/{path}": content for path, content in self._driver_classes.items()}
        for path, content in _classes(built).items():
            owner = "trusted" if re.split(r"[$.]", path)[0] in trusted else "student"
            entries.setdefault(f"{owner}/{path}", content)
        lists = {"token": [token], "driver": [self._driver], "tests": names, "fixed": self._data}
        buffer = io.BytesIO()
        with zipfile.ZipFile(buffer, "w") as archive:
            for path, content in entries.items():
                archive.writestr(path, content)
            for path, lines in lists.items():
                archive.writestr(path, "\n".join(lines).encode(errors="replace"))
        return buffer.getvalue()


def _sources(folder: str, files: Mapping[str, bytes]) -> dict[str, bytes]:
    """Java sources for a compiler that takes neither a byte-order mark nor a Latin-1 letter in a comment."""
    return {
        f"{folder}/{path}": content.decode("utf-8-sig", "replace").encode()
        for path, content in files.items()
        if path.endswith(".java")
    }


def _jars(files: Mapping[str, bytes], sources: bytes) -> dict[str, bytes]:
    """The teacher's own libraries, and the system's JUnit unless they have one."""
    jars = {path.rpartition("/")[2]: content for path, content in files.items() if path.endswith(".jar")}
    if any("junit" in name.lower() for name in jars):
        return jars
    is_5, is_4 = b"org.junit.jupiter" in sources, re.search(rb"org\.junit\.[A-Z*]|junit\.framework", sources)
    names = (*(_JUNIT_5 if is_5 else ()), *(_JUNIT_4 if is_4 or not is_5 else ()))
    for name in (*names, *(["junit-vintage-engine"] if is_5 and is_4 else [])):
        try:
            jars[f"{name}.jar"] = _self_contained((_SYSTEM_JARS / f"{name}.jar").read_bytes())
        except OSError as error:
            package = "junit4" if name in _JUNIT_4 else "junit5"
            raise InputError(
                f"the tests need JUnit: install the package {package}, or put its jar files beside the tests"
            ) from error
    return jars


def _self_contained(jar: bytes) -> bytes:
    """One of the system's jars, less its links to the others.

    Without namespaces, javac would find those files but could not read them, and would give up.
    """
    original, copy = zipfile.ZipFile(io.BytesIO(jar)), io.BytesIO()
    manifest, links = _HOST_LINKS.subn(b"", original.read(_MANIFEST))
    if not links:
        return jar
    with zipfile.ZipFile(copy, "w", zipfile.ZIP_DEFLATED) as archive:
        for name in original.namelist():
            archive.writestr(name, manifest if name == _MANIFEST else original.read(name))
    return copy.getvalue()


def _unzipped(content: bytes) -> dict[str, bytes]:
    """What `Build` printed. No submitted code ran there."""
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def _classes(built: Mapping[str, bytes]) -> dict[str, bytes]:
    return {path.removeprefix("classes/"): c for path, c in built.items() if path.startswith("classes/")}


def _settled(run: Case, token: str, names: Sequence[str]) -> dict[str, Case]:
    """The tests that one JVM settled, which is at least one. The rest are run again in a new one."""
    results: dict[str, Case] = {}
    said: dict[str, dict[str, str]] = {"starts": {}, "fault": {}, "escaped": {}, "finished": {}}
    for line in re.findall(rf"(?m)^{token} ([A-Za-z0-9+/= ]*)\n".encode(), run.stdout):
        try:
            fields = [binascii.a2b_base64(field) for field in line.split(b" ")]
        except binascii.Error:  # something else printed into the middle of it
            continue
        kind, name, detail, printed = (*(f.decode(errors="replace") for f in fields), "", "", "")[:4]
        if kind in said:
            said[kind].pop(name, None)
            said[kind][name] = detail
        elif name in names and kind in VERDICTS:
            case = Case(Outcome.OK, stdout=printed.encode(), verdict=Verdict(kind))
            results[name] = replace(case, detail=one_line(detail, 600) or None)
    left = [name for name in names if name not in results]

    def crash(detail: str) -> Case:
        return Case(Outcome.RUNTIME_ERROR, verdict=Verdict.RUNTIME_ERROR, detail=one_line(detail, 600))

    if said["finished"]:  # the rest never ran, most likely because their class could not be set up
        faults = said["fault"]
        any_fault = next(iter(faults.values()), "the test was not run")
        return results | {name: crash(faults.get(name.partition("::")[0], any_fault)) for name in left}
    if run.outcome in (Outcome.OK, Outcome.RUNTIME_ERROR):
        last_words = said["escaped"].get("") or error_line(run.stderr).decode(errors="replace")
        failure = crash(last_words if "Error" in last_words else "the program exited during the test")
    else:
        failure = replace(failed(run), stdout=b"", stderr=b"")
    running = [name for name in said["starts"] if name in left]
    if results and not (running and failure.verdict == Verdict.RUNTIME_ERROR):
        return results  # earlier tests have spent some of the limits, so this one gets a JVM of its own
    if running:
        return results | {running[-1]: failure}
    return dict.fromkeys(left, failure)
