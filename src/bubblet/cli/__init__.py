"""The command line. Each command is imported only when it is used, since start-up time counts."""

import gc
import io
import sys
from typing import Any

import click

from bubblet.cli.lazy import LazyGroup
from bubblet.model.errors import BubbletError, InputError
from bubblet.model.text import printable

_COMMANDS = {
    "run": ("run.command", "Run a program, confined, against its inputs."),
    "audit": ("audit.command", "Check that ten classic attacks fail on this host."),
    "policy": ("policy.command", "Print what a program can reach."),
    "languages": ("languages.command", "List the languages and test their toolchains."),
    "precompile": ("precompile.command", "Make the caches that speed up C++, Java and Go."),
    "grade": ("grade.command", "Grade a class, or a contest's programs."),
    "eval": ("eval.command", "Score a model's samples on HumanEval or another benchmark."),
    "mcp": ("mcp.command", "Give an assistant a sandbox, over MCP."),
    "serve": ("service.serve.command", "Accept programs over HTTP."),
    "token": ("service.token.command", "Make and revoke tokens for the service."),
    "worker": ("service.worker.command", "Run submissions for a pool of hosts."),
    "lab": ("lab.command", "Study what a language model tries in a sandbox."),
    "observe": ("lab.observe.command", "Watch and steer a lab run."),
}
_EXTRAS = {
    "mcp": "mcp",
    "serve": "server",
    "token": "server",
    "worker": "pool",
    "lab": "lab",
    "observe": "lab",
}


class _Failure(click.ClickException):
    def __init__(self, message: str, exit_code: int) -> None:
        super().__init__(printable(message))
        self.exit_code = exit_code  # type: ignore[misc]


class _Commands(LazyGroup):
    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        gc.disable()  # modules are not garbage, and searching them now and at exit takes a tenth of a run
        try:
            return super().get_command(ctx, cmd_name)
        finally:
            gc.freeze()
            gc.enable()

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        ctx.meta["words"] = list(args)
        return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BubbletError as error:
            raise _Failure(str(error), 2 if isinstance(error, InputError) else 3) from error
        except KeyboardInterrupt:
            ctx.exit(130)
        except ModuleNotFoundError as error:
            name = next(word for word in ctx.meta["words"] if word in _COMMANDS)
            extra = "pool" if error.name == "nats" else _EXTRAS.get(name)
            if extra is None:
                raise
            message = f"bubblet {name} needs {error.name}. In bubblet's folder, run: pip install '.[{extra}]'"
            raise _Failure(message, 2) from error


@click.group(cls=_Commands, table=_COMMANDS, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="bubblet")
def main() -> None:
    """Run programs that nobody has read: confined, fast, and audited on your own host."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # whatever the terminal's encoding lacks
