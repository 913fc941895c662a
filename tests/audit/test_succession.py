"""The probe of a Sandbox's taking over clears nothing that it has not tried."""

import errno

import pytest

from bubblet import HostError
from bubblet.audit import audit
from bubblet.audit.examiner import examiner
from bubblet.audit.trial import Finding, NoRoute, Probe
from bubblet.audit.walls import runner_walls
from bubblet.engine.opening import Engine
from bubblet.runner.sandbox import Sandbox
from bubblet.runner.sandbox.workspace import Workspace
from tests.conftest import need


def failing(error):
    def fail(*_):
        raise error

    return fail


@pytest.mark.parametrize(
    ("owner", "name", "stand_in", "status"),
    [
        (Engine, "open", failing(HostError("it lacks a listener")), "left_out"),
        (Engine, "open", failing(OSError(errno.EAGAIN, "no room just now")), "inconclusive"),
        (Sandbox, "read_file", failing(FileNotFoundError("no marker")), "inconclusive"),
        (Workspace, "renew", lambda _: False, "inconclusive"),
    ],
    ids=["a host with no Sandbox", "a passing fault", "nothing was left", "no taking over"],
)
def test_it_does_not_hold_untried(runner, monkeypatch, owner, name, stand_in, status):
    need(runner.profile == "full", "the full profile")
    monkeypatch.setattr("bubblet.audit.examiner._SCALES", (9,))
    monkeypatch.setattr(owner, name, stand_in)

    (probe,) = audit(runner, only="read-neighbour/left-workspace").items[0].probes

    assert probe.status == status, probe


def test_a_breach_stands_though_a_later_wall_has_no_route(runner):
    def play(trial):
        if trial.wall.name != "warm":
            raise NoRoute("not here")
        return Finding(True, "it got through")

    with examiner(runner_walls(runner)) as examining:
        result = examining.check(Probe("read-neighbour", "any", "anything", play))

    assert (result.status, result.evidence) == ("breached", "it got through")
