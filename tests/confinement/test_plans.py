"""Submissions may share a list of calls. Each still gets its own files, arguments and limits."""

import ast

import pytest

from bubblet import Input, Limits, Runner
from bubblet.engine.policy.rlimits import Room
from bubblet.engine.supervise import planning
from bubblet.model import MIB
from bubblet.model.errors import SandboxError

SHOW = """import os, resource, sys
print(sys.argv[1:], resource.getrlimit(resource.RLIMIT_CPU)[0], {n: open(n).read() for n in os.listdir()})
#"""


@pytest.fixture(params=[None, "landlock"], ids=["best", "landlock"])
def alone(request):
    with Runner(slots=1, profile=request.param) as made:
        yield made


@pytest.fixture
def written(alone, monkeypatch):
    """The plans for which a list of calls is written from now on."""
    plans, confine = [], planning.confine
    monkeypatch.setattr(planning, "confine", lambda *given: plans.append(given[2]) or confine(*given))
    return plans


@pytest.mark.parametrize("cold", [False, True])
def test_a_source_is_planted_whole_and_alone_after_one_of_any_other_size(alone, written, cold):
    for size in (4096, 300, 4095, 200, 4097, 8192, 5000, 4096):
        source = "print(open(__file__).read())#".ljust(size, str(size % 10))

        assert alone.run(source, cold=cold).cases[0].stdout.decode() == source + "\n"

    assert len(written) == 2  # for one page, and for two


def test_whatever_else_differs_gets_calls_of_its_own(alone):
    usual = {"args": [], "cpu_seconds": 1, "files": {"a": "1", "b": "22"}}
    changes = {"args": ["x"]}, {"cpu_seconds": 2}, {"files": {"a": "11", "b": "2"}}, {"files": {"c": "1"}}
    for change in (each for one in changes for each in ({}, one)):
        args, seconds, files = (usual | change).values()
        (case,) = alone.run(SHOW, [Input(args=args)], files=files, limits=Limits(cpu_seconds=seconds)).cases

        start, _, shown = case.stdout.decode().partition("{")
        assert start == f"{args} {2 * seconds + 2} "
        assert ast.literal_eval("{" + shown) == files | {"main.py": SHOW}


def test_long_lists_are_not_kept(alone, written):
    inputs = [Input(args=["x" * 50_000])]
    for source in ("1", "2"):
        assert alone.run(source, inputs).ok

    assert len(written) == 2


@pytest.mark.parametrize("files", [{}, {"before": "x" * MIB}], ids=["last", "earlier"])
def test_a_file_that_is_planted_only_in_part_is_our_fault(full, monkeypatch, files):
    monkeypatch.setattr(planning, "scratch_room", lambda job: Room(MIB // 2, 256))
    source = "print('started')#".ljust(20 if files else MIB // 2 + 1, "x")

    with pytest.raises(SandboxError, match=r"plant_files failed with (EIO|ENOSPC): sendfile"):
        full.run(source, files=files)
