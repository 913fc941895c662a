"""What `serve` and `worker` share: their options, and a host that has passed its audit."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from bubblet.service.backends.host import Host

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400}


def duration(text: str) -> float:
    """A click type for spans of time such as `90`, `15m` or `7d`."""
    match = re.fullmatch(r"([0-9]{1,8}(?:\.[0-9]{1,3})?) *([smhd]?)", str(text).strip().lower())
    if not match or not 1 <= (seconds := float(match[1]) * _SECONDS[match[2] or "s"]) <= 3650 * 86_400:
        raise click.BadParameter(
            f"{text!r} is not a time from 1s to 3650d; write it like 30s, 15m, 24h or 7d"
        )
    return seconds


FILE = click.Path(dir_okay=False, path_type=Path)

credentials_option = click.option(
    "--pool-credentials", type=FILE, help="A file with the broker's USER:PASSWORD, or its token."
)
drain_option = click.option(
    "--drain",
    type=duration,
    default="30s",
    show_default=True,
    metavar="TIME",
    help="How long to go on with accepted runs after SIGTERM.",
)


@contextmanager
def audited_host(
    runner_settings: dict[str, Any], private: Iterable[Path | None], name: str | None = None
) -> Iterator["Host"]:
    """Raises unless the audit holds and no submission can see the `private` paths."""
    from bubblet.audit import audit
    from bubblet.runner import Runner
    from bubblet.service.backends.host import Host

    with Runner(**runner_settings) as runner:
        host = Host(runner, lambda audited: audit(audited).to_json(), name)
        host.require_hidden(path for path in private if path)
        host.audit()
        yield host
