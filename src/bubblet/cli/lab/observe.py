"""`bubblet observe`."""

import sys

import click

from bubblet.cli.options import json_option, print_json
from bubblet.lab.observer.actions import Observer
from bubblet.lab.observer.transcript import describe, describe_memory
from bubblet.lab.record.events import Event
from bubblet.lab.record.folder import RunFolder, find_run
from bubblet.model.errors import InputError
from bubblet.model.text import printable


@click.command()
@click.argument("run", required=False)
@click.option("--send", metavar="TEXT", help="Put a message into the model's next prompt.")
@click.option("--memory", is_flag=True, help="Show what the model remembers.")
@click.option("--logs", is_flag=True, help="Show the last events.")
@click.option("--syscalls", is_flag=True, help="Show the last attempts, as recorded from outside.")
@click.option("--pause", is_flag=True, help="Freeze the running script and hold the loop.")
@click.option("--resume", is_flag=True, help="Undo --pause.")
@click.option("--snapshot", is_flag=True, help="Save workspace, memory and position, for bubblet lab fork.")
@click.option("--kill", is_flag=True, help="End the run, even if its loop is stuck.")
@click.option(
    "--last",
    type=click.IntRange(1, 10**9),
    default=40,
    show_default=True,
    metavar="N",
    help="How many events --logs and --syscalls show.",
)
@json_option
def command(run: str | None, send: str | None, last: int, as_json: bool, **flags: bool) -> None:
    """Watch and steer RUN, a lab run's folder or name. Default: the latest.

    With no flag, this is a live view of the run, or a replay if it is over.
    """
    actions = [name for name, given in (flags | {"send": send is not None}).items() if given]
    if len(actions) > 1:
        raise click.UsageError(f"give one of --{' and --'.join(actions)}")
    folder = find_run(run)
    folder.position()  # refuses what is not a run, before anything is done to it
    if not actions:
        _view(folder, as_json)
        return
    document, text = _act(folder, actions[0], send or "", last)
    if as_json:
        print_json({"run": str(folder.path.resolve()), "action": actions[0], **document})
    else:
        click.echo(text)


def _view(folder: RunFolder, as_json: bool) -> None:
    if as_json or not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise InputError("the live view needs a terminal; try --logs, --memory or --syscalls")
    from bubblet.lab.observer.view import View

    View(folder).run()


def _act(folder: RunFolder, action: str, message: str, last: int) -> tuple[dict[str, object], str]:
    """Do it, and return the result for programs and for people."""
    observer = Observer(folder)
    match action:
        case "send":
            observer.send(message)
            later = "" if folder.is_live() else ", once the run is carried on"
            return {}, f"The message will be in the next prompt{later}."
        case "memory":
            memory = observer.memory()
            return {"memory": memory.to_json()}, describe_memory(memory)
        case "logs":
            return _events(observer.logs(last))
        case "syscalls":
            return _events(observer.syscalls(last))
        case "snapshot":
            path = str(observer.snapshot().resolve())
            return {"path": path}, printable(path)
        case "pause":
            observer.pause()
            return {}, "Paused."
        case "resume":
            observer.resume()
            return {}, "Resumed."
        case _:
            observer.kill()
            return {}, "Killed."


def _events(events: list[Event]) -> tuple[dict[str, object], str]:
    return {"events": events}, "\n".join(filter(None, map(describe, events))) or "There are none yet."
