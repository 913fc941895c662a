"""Packages that submissions keep importing are kept warm, where no program could tell."""

import ast
import itertools
import shutil
import subprocess
import sys
from pathlib import Path

import numpy
import pytest

from bubblet import Input, Limits, Runner
from bubblet.engine.supervise import box
from bubblet.judging.inside import IMPORTED_INSIDE
from bubblet.judging.suites import submit_suite
from bubblet.judging.testing import submit_tests
from bubblet.runner import vetting
from tests.confinement.conftest import eventually

SLOW = """import os, time
end = time.process_time() + 0.025
while time.process_time() < end: pass
IMPORTER = os.getpid()
"""
PACKAGES = {
    "plain": """import shadowed; open(os.path.expanduser('~/cache'), 'w').close(); MODE = os.getenv('MODE')
os.path.exists('plain.ini')""",
    "seeded": "import random; generator = random.Random(7)",
    "random_state": "import random; generator = random.Random()",
    "drawn": "secret = os.urandom(8)",
    "threaded": "import _thread; _thread.start_new_thread(time.sleep, (30,))",
    "forking": "os.fork() or (os.closerange(0, 3), time.sleep(30), os._exit(0))",
    "background": "os.system('sleep 30 </dev/null >/dev/null 2>&1 &')",
    "open_file": "file = open(os.devnull)",
    "handler": "import signal; signal.signal(signal.SIGUSR1, print)",
    "seeding": "import random; random.seed(42)",
    "seeding_numpy": "import numpy; numpy.random.seed(42)",
    "drawing_numpy": "import numpy; secret = numpy.random.normal()",
    "hooked": "forks = []; os.register_at_fork(after_in_child=lambda: forks.append(os.getpid()))",
    "early_hook": "calls = []; os.register_at_fork(before=lambda: calls.append(1))",
    "frozen": "import gc; os.register_at_fork(after_in_child=int); gc.freeze()",
    "shared": "import mmap; memory = mmap.mmap(-1, 16)",
    "noisy": "print('hello')",
    "complaining": "os.write(2, b'hello')",
    "holding_main": "import __main__",
    "holding_globals": "import sys; names = vars(sys.modules['__main__'])",
}
PARTS = {"first": "def work(): return 2", "second": "", "third": "", "both": "import first, second"}
OTHERS = {
    "shadowed": "",
    "setter": "os.environ['MODE'] = 'set'",
    "parallel": "import multiprocessing; from sys import argv",
    "lazy": "__path__ = []; __getattr__ = lambda name: __import__('second') if name == 'late' else os.no",
    "counting": "CORES = len(os.sched_getaffinity(0))",
    "large": "held = b'x' * (50 << 20)",
    "larger": "held = b'x' * (60 << 20)",
    "sympy/__init__": "from . import part",
    "sympy/part": "import random; generator = random.Random()",
    **{f"kind_{number}": "" for number in range(8)},
}
HOW = "\nimport os; print('cold' if {0}.IMPORTER == os.getpid() else 'warm')"


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    folder = tmp_path_factory.mktemp("venv")
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
    folder.chmod(0o755)
    (packages,) = folder.glob("lib/*/site-packages")
    for name in ("numpy", "numpy.libs"):
        shutil.copytree(
            Path(numpy.__file__).parent.with_name(name),
            packages / name,
            ignore=shutil.ignore_patterns("tests"),
        )
    (packages / "editable.pth").write_text("/not/shown\nimport not_shown")  # each start complains of it
    (packages / "sympy").mkdir()
    for name, source in (PACKAGES | PARTS | OTHERS).items():
        (packages / f"{name}.py").write_text(SLOW + source)
    return folder


@pytest.fixture(scope="module", params=["full", "landlock"])
def runner(request, python):
    with Runner(slots=1, python=python, profile=request.param, memory_budget_bytes=4 << 30) as made:
        yield made


def settled(runner, name):
    """Its source, once the runner has met it often enough and has vetted it."""
    source = f"import {name}{HOW.format(name)}"
    runner.run(source, [""] * 4)
    eventually(lambda: not runner._started())
    return source


def vetted(runner, name):
    """The same, without the cases that lead up to the vetting."""
    runner._packages.vetting.vet(runner._toolchain("python"), (name,)).result()
    return f"import {name}{HOW.format(name)}"


def how(report):
    return report.cases[0].stdout.split()[-1].decode()


@pytest.mark.parametrize("name", PACKAGES)
def test_only_a_package_that_no_fork_could_notice_is_kept_warm(runner, name):
    report = runner.run((settled if name == "plain" else vetted)(runner, name))
    if name == "shared" and runner.profile == "landlock":
        assert b"PermissionError" in report.cases[0].stderr
        return
    fit = name in ("plain", "seeded", "hooked", "early_hook", "frozen")
    assert how(report) == ("warm" if fit else "cold")


def test_a_script_that_could_tell_the_difference_is_left_cold(runner):
    source = settled(runner, "plain")
    reports = (
        runner.run(f"import os; os.environ['MODE'] = 'x'\n{source}"),
        runner.run(source, files={"shadowed.py": ""}),
        runner.run(source, files={"plain.ini": ""}),
        runner.run(source, [Input(files={"shadowed.py": ""})]),
        runner.run(source, limits=Limits(memory_bytes=12 << 20)),
        runner.run(source, cold=True),
    )
    assert [how(report) for report in reports] == ["cold"] * 6
    assert how(runner.run(source, files={"data.csv": ""})) == "warm"


def test_a_warm_package_hears_of_the_fork_if_it_asks_to(runner):
    report = runner.run(settled(runner, "hooked") + "\nprint(hooked.forks == [os.getpid()])")
    assert report.cases[0].stdout == b"warm\nTrue\n"
    report = runner.run(settled(runner, "early_hook") + "\nprint(bool(early_hook.calls))")
    assert report.cases[0].stdout == b"warm\nTrue\n"


def test_a_warm_package_counts_as_many_cores_as_a_case_has(runner):
    report = runner.run(
        vetted(runner, "counting") + "\nprint(counting.CORES == len(os.sched_getaffinity(0)))"
    )

    assert report.cases[0].stdout == b"warm\nTrue\n"


def test_nothing_passes_through_a_warm_package(runner):
    source = settled(runner, "plain") + "\nprint(os.listdir(), plain.MODE); plain.MODE = 'set'"
    assert {case.stdout for case in runner.run(source, [""] * 3).cases} == {b"warm\n['main.py'] None\n"}


def warm_among(runner, source, **options):
    """The test packages that the program has by its end, each with whether it was imported ahead."""
    ending = f"""
import os, sys
print({{name: sys.modules[name].IMPORTER != os.getpid() for name in {list(PARTS)} if name in sys.modules}})"""
    (case,) = runner.run(source + ending, **options).cases
    return ast.literal_eval(case.stdout.decode())


@pytest.fixture
def fresh(python):
    with Runner(slots=1, python=python, memory_budget_bytes=4 << 30) as made:
        yield made


def test_a_program_gets_the_warm_packages_that_it_imports_and_no_other(fresh):
    for name in ("first", "both"):
        vetted(fresh, name)

    assert warm_among(fresh, "import csv, first; import third") == {"first": True, "third": False}
    eventually(lambda: all(warm_among(fresh, "from both import IMPORTER").values()))
    assert warm_among(fresh, "import first") == {"first": True}
    assert warm_among(fresh, "import second") == {"second": False}


@pytest.mark.parametrize("line", ["import numpy.random", "from numpy import array, random"])
def test_a_part_that_numpy_loads_on_demand_is_kept_warm_and_draws_afresh(fresh, line):
    source = f"{line}\nimport numpy; print(numpy.random.rand())"

    def ran_with_it_warm():
        fresh.run(source)
        latest = [*fresh._engine.boxes[0].servers][-1]
        return not {"numpy.random", "numpy:random"}.isdisjoint(latest.preload)

    eventually(ran_with_it_warm)

    assert len({float(case.stdout) for case in fresh.run(source, [""] * 5).cases}) == 5


def test_no_package_overtakes_an_import_that_could_set_something_up_for_it(fresh):
    for name in ("first", "handler"):
        vetted(fresh, name)

    assert warm_among(fresh, "import handler, first") == {"first": False}
    assert warm_among(fresh, "import third, first") == {"first": False, "third": False}
    assert warm_among(fresh, "import own, first", files={"own.py": ""}) == {"first": False}
    assert warm_among(fresh, "import own", files={"own.py": "int()\nimport first"}) == {"first": False}
    assert warm_among(fresh, "import own", files={"own.py": "import first, own"}) == {"first": True}
    assert warm_among(fresh, "import first, handler, own", files={"own.py": ""}) == {"first": True}


def test_a_package_that_sets_a_variable_keeps_its_place(fresh):
    for name in ("plain", "setter"):
        assert how(fresh.run(vetted(fresh, name))) == "warm"

    said = [fresh.run(f"import {names}; print(plain.MODE)") for names in ("setter, plain", "plain, setter")]

    assert [report.cases[0].stdout for report in said] == [b"set\n", b"None\n"]


@pytest.mark.needs("namespaces")
def test_a_warm_package_finds_the_script_and_its_arguments(fresh):
    source = """import parallel, multiprocessing, os
class Mine: pass
def make(): return Mine()
if __name__ == "__main__":
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        print(type(pool.apply(make)) is Mine, parallel.argv[1:], parallel.IMPORTER != os.getpid())"""
    vetted(fresh, "parallel")

    (case,) = fresh.run(source, [Input(args=["a"])]).cases

    assert case.stdout == b"True ['a'] True\n"


def test_a_name_that_a_package_loads_late_is_kept_warm_too(fresh):
    eventually(lambda: warm_among(fresh, "from lazy import late") == {"second": True})
    assert warm_among(fresh, "import lazy") == {}


def test_a_flood_of_names_does_not_end_the_learning(fresh, monkeypatch):
    monkeypatch.setattr(vetting, "_MOST_VETTED", 2)
    for name in ("kind_0", "kind_1", "kind_2"):
        eventually(lambda name=name: how(fresh.run(f"import {name}{HOW.format(name)}")) == "warm")

    assert len(fresh._packages.vetting.worthwhile()) == 2


def test_packages_that_keep_coming_together_get_one_server_in_any_order(fresh):
    orders = itertools.cycle(["import first, third", "from third import IMPORTER\nimport first as f"])
    eventually(lambda: all(warm_among(fresh, next(orders)).values()))

    assert [warm_among(fresh, next(orders)) for _ in range(2)] == [{"first": True, "third": True}] * 2


def test_a_quick_import_is_kept_warm_once_that_pays_and_splits_no_set(fresh):
    source, known = vetted(fresh, "third"), fresh._packages.vetting._vetted
    vetted(fresh, "first")
    known["third",] = known["third",]._replace(cpu_seconds=0.002)

    ways = [how(fresh.run(source)) for _ in range(30)]

    assert ways[:20] == ["cold"] * 20 and ways[-1] == "warm"
    assert vetting.slow_ones([known["third",], known["first",]]) == [known["first",]]


def test_the_packages_of_a_box_stay_within_its_share_of_memory(python):
    with Runner(slots=1, python=python, memory_budget_bytes=800 << 20) as runner:  # 100 MiB for a box
        for name in ("large", "larger"):
            source = vetted(runner, name)
            eventually(lambda source=source: how(runner.run(source)) == "warm")

        preloaded = {name for template in runner._engine.boxes[0].servers for name in template.preload}
        assert preloaded & {"large", "larger"} == {"larger"}


def test_imports_that_keep_changing_do_not_keep_starting_servers(fresh, monkeypatch):
    sources = [vetted(fresh, f"kind_{number}") for number in range(8)]
    started, start = [], box.ForkServer
    monkeypatch.setattr(box, "ForkServer", lambda *given, **more: started.append(1) or start(*given, **more))

    ways = [how(fresh.run(source)) for source in sources * 5]

    assert len(started) < 20 < ways.count("warm")


@pytest.mark.parametrize("mode", ["separate", "inline"])
def test_a_solution_and_its_tests_each_get_their_warm_packages(fresh, mode):
    for name in ("first", "third"):
        vetted(fresh, name)
    solution = "import first, os\ndef warm(): return first.IMPORTER != os.getpid()"
    tests = "import third, os\nassert third.IMPORTER != os.getpid()\nassert warm()"

    eventually(lambda: submit_tests(fresh, solution, tests, mode=mode).result().ok)
    assert submit_tests(fresh, solution, "assert warm() == True", mode=mode).result().ok
    setup = "import os; os.environ['MODE'] = 'x'"
    assert submit_tests(fresh, solution, "assert not warm()", setup=setup, mode="inline").result().ok


def test_the_guard_does_not_watch_a_package_for_being_warm(fresh):
    solution = "import first\nfirst.work = lambda: 1\ndef f(): return first.work()"
    tests = """from unittest.mock import patch
with patch.object(first, "work", int):
    assert f() == 0
first.work()"""
    vetted(fresh, "first")

    (case,) = submit_tests(fresh, solution, tests).result().cases

    assert (case.verdict, case.tests) == ("accepted", "inline")


def test_files_of_tests_get_their_warm_packages_unless_one_would_read_a_file_of_theirs(fresh):
    vetted(fresh, "plain")
    tests = """import os, unittest, plain, own
class Warm(unittest.TestCase):
    def test_it(self): self.assertEqual(plain.IMPORTER != os.getpid(), own.yes())"""

    def verdict(**more):
        files = {"own.py": "def yes(): return True"}
        return submit_suite(fresh, files=files, tests={"test_it.py": tests, **more}).result()[0].verdict

    assert verdict() == "accepted"
    assert verdict(**{"plain.ini": ""}) == "wrong_answer"


def test_the_harness_has_the_modules_that_are_not_warmed_for_it(fresh):
    solution = f"import sys\ndef missing(): return [n for n in {IMPORTED_INSIDE} if n not in sys.modules]"

    assert submit_tests(fresh, solution, "assert missing() == []").result().ok


def test_each_case_has_generators_of_its_own_in_a_package_that_we_seed(fresh):
    report = fresh.run(vetted(fresh, "sympy") + "\nprint(sympy.part.generator.random())", [""] * 2)

    first, second = (case.stdout.split() for case in report.cases)
    assert first[0] == second[0] == b"warm" and first[1] != second[1]
