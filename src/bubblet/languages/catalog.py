"""The languages of one runner, and which of them its policy can run."""

import os
from dataclasses import replace
from operator import attrgetter

from bubblet.engine.opening import Engine, open_engine
from bubblet.engine.policy import profiles
from bubblet.engine.policy.jobs import Enclosure, Job
from bubblet.engine.policy.policy import Policy
from bubblet.languages.builtin import BUILT_IN, DIALECTS, Language
from bubblet.languages.programs import case_job, prepare
from bubblet.languages.toolchains import Toolchain, find_python, find_toolchain
from bubblet.model import Limits
from bubblet.model.errors import LanguageError

# With no root of its own, a case finds the host's settings unreadable, not missing. That stops git and Node.
_NO_HOST_SETTINGS = {"GIT_CONFIG_NOSYSTEM": "1", "GIT_ATTR_NOSYSTEM": "1", "OPENSSL_CONF": "/dev/null"}


class Catalog:
    """The built-in languages and those in the operator's `file`, with `python` as the interpreter."""

    def __init__(self, python: str | os.PathLike[str] | None, file: str | os.PathLike[str] | None = None):
        self.declared = {language.name: language for language in BUILT_IN}
        if file is not None:
            from bubblet.languages.declarations import read_languages

            self.declared = read_languages(file, self.declared)
        self.python = find_python(self.declared["python"], None if python is None else os.fspath(python))
        self._found: dict[tuple[Policy, str], Toolchain] = {}

    def reserve(self, reserved_bytes: int) -> None:
        """Before any engine is open, let Python start programs that reserve so much address space."""
        most = max(reserved_bytes, self.python.runtime.reserved_bytes)
        self.python = self.python._replace(runtime=replace(self.python.runtime, reserved_bytes=most))

    def open_engine(self, profile: str | None, enclosure: Enclosure | None = None) -> Engine:
        """An engine that has been seen to run our Python."""
        return open_engine(self.script_job, profile=profile, enclosure=enclosure)

    def script_job(self, policy: Policy, source: str | bytes, limits: Limits) -> Job:
        python = self.toolchain(policy, "python")
        return case_job(python, prepare(python, source), limits)

    def toolchain(self, policy: Policy, name: str) -> Toolchain:
        """The language's toolchain, or a LanguageError that says why it cannot run here."""
        if (policy, name) not in self._found:
            language = self._language(name)
            if name != "python" and policy.profile.counting is profiles.ONE_THREAD:
                raise LanguageError(
                    f"{name} needs processes, threads or files, which the {policy.profile.name} profile "
                    "cannot bound; `bubblet audit` says what would unlock it"
                )
            if language.needs_proc and not policy.own_root:
                raise LanguageError(
                    f"{name} needs /proc, which the {policy.profile.name} profile cannot show; "
                    "`bubblet audit` says what would unlock it"
                )
            if language.run[0].startswith("out/") and not policy.own_root:
                _check_scratch_executes(name)
            toolchain = self.python if name == "python" else find_toolchain(language)
            policy.check(toolchain.runtime)
            self._found.setdefault((policy, name), _fitted(toolchain, policy))
        return self._found[policy, name]

    def can_test_itself(self, name: str) -> bool:
        """Whether only a broken toolchain can fail its self-test. An operator's commands may need more."""
        declared = self.declared[name if name in self.declared else name.partition(":")[0]]
        commands = attrgetter("compile", "run", "source", "self_test")
        return commands(declared) in map(commands, BUILT_IN)

    def dialects(self, policy: Policy) -> list[str]:
        """The dialects of the languages that can run here."""
        usable = self.usable(policy)
        return [name for name in DIALECTS if isinstance(usable[name.partition(":")[0]], Toolchain)]

    def _language(self, name: str) -> Language:
        base = name.partition(":")[0]
        if name in self.declared:
            return self.declared[name]
        if name in DIALECTS:
            return DIALECTS[name].of(self.declared[base], name)
        choices = [dialect for dialect in DIALECTS if dialect.startswith(f"{base}:")] or self.declared
        raise LanguageError(f"unknown language {name!r}; choose from {', '.join(choices)}")

    def usable(self, policy: Policy, *only: str) -> dict[str, Toolchain | str]:
        """Each language, or each of those named, with its toolchain or the reason why it cannot run here."""
        found: dict[str, Toolchain | str] = {}
        for name in only or self.declared:
            try:
                found[name] = self.toolchain(policy, name)
            except LanguageError as error:
                found[name] = str(error)
        return found


def _fitted(toolchain: Toolchain, policy: Policy) -> Toolchain:
    runtime = toolchain.runtime
    if not policy.own_root:
        runtime = replace(runtime, environment={**_NO_HOST_SETTINGS, **runtime.environment})
    return toolchain._replace(runtime=runtime, warm=toolchain.warm and policy.warm)


def _check_scratch_executes(language: str) -> None:
    """With no root of its own, a case's files are in the host's temporary folder."""
    import tempfile

    if os.statvfs(folder := tempfile.gettempdir()).f_flag & os.ST_NOEXEC:
        raise LanguageError(
            f"{language} programs would run from {folder}, which is mounted noexec; "
            "point TMPDIR at another folder, or in Docker give --tmpfs /tmp:exec"
        )
