"""The corpus gives the same bytes and status warm, cold and under plain Python."""

import os
import re
import subprocess
from pathlib import Path

import pytest

from bubblet import Input, Runner
from tests.conftest import need, need_profile
from tests.running.corpus import CORPUS, STDIN

COUNTER = """import sys
seen = []
sys.addaudithook(lambda event, details: event == 'compile' and seen.append(details[1]))"""


def plain(python, source, folder):
    work = folder / "work"
    work.mkdir()
    (work / "main.py").write_bytes(source if isinstance(source, bytes) else source.encode())
    (folder / "input").write_bytes(STDIN)
    environment = {
        "PATH": "/usr/bin:/bin",
        "LANG": "C.UTF-8",
        "PYTHONHASHSEED": "0",
        "PYTHONDONTWRITEBYTECODE": "1",
    }
    environment |= {name: os.environ[name] for name in ("LD_LIBRARY_PATH",) if name in os.environ}
    with open(folder / "input") as stdin:
        done = subprocess.run(
            [python, work / "main.py"],
            stdin=stdin,
            capture_output=True,
            cwd=work,
            env=environment,
        )
    return done.returncode, done.stdout, without_folder(done.stderr)


def without_folder(text):
    return re.sub(rb'[^\s"]*/work/main.py', b"main.py", text)


@pytest.mark.parametrize("name", CORPUS)
def test_an_honest_program_behaves_as_it_does_outside(runner, python, tmp_path, name):
    need(runner.profile != "single-process", "a profile with processes and files")
    if name in ("process-pool", "process-spawn", "process-manager", "splice", "scheduling", "descriptors"):
        need_profile("namespaces")
    # Of three warm cases, the first compiles and at least one other loads what it compiled.
    futures = [runner.submit(CORPUS[name], [STDIN] * 3), runner.submit(CORPUS[name], [STDIN], cold=True)]
    outside = plain(python, CORPUS[name], tmp_path)

    for case in (case for future in futures for case in future.result().cases):
        status = -case.signal if case.signal else case.exit_code
        assert (status, case.stdout, without_folder(case.stderr)) == outside


@pytest.mark.parametrize(
    "source",
    ["import random; print(random.random())", "import numpy; print(numpy.random.random())"],
    ids=["random", "numpy"],
)
def test_each_case_has_fresh_random_state(runner, source):
    report = runner.submit(
        source, [""] * 6, _modules={"eager": "import numpy.random"} if "numpy" in source else {}
    ).result()

    assert report.ok and len({case.stdout for case in report.cases}) == 6


def test_a_case_cannot_change_the_interpreter_for_the_next(runner):
    report = runner.run(
        "import builtins, math; print(math.pi, len('')); math.pi = 3; builtins.len = id", [""] * 6
    )

    assert {case.stdout for case in report.cases} == {b"3.141592653589793 0\n"}


def test_a_case_that_rewrites_its_script_does_not_change_the_next(runner):
    need(runner.profile != "single-process", "a profile with files")
    report = runner.run("print('first'); open(__file__, 'w').write('print(2)')", [""] * 6)

    assert {case.stdout for case in report.cases} == {b"first\n"}


def test_a_slot_compiles_a_script_once_for_all_its_cases():
    source = "import counter; print(counter.seen.count(__file__), end='')"
    with Runner(slots=1) as runner:
        report = runner.submit(source, [""] * 20, _modules={"counter": COUNTER}).result()

    assert (report.cases[0].stdout, report.cases[-1].stdout) == (b"1", b"0")


def test_every_case_pays_for_a_script_that_is_slow_to_compile():
    source = f"import counter; print(counter.seen.count(__file__), end=''); table = {list(range(50_000))}"
    with Runner(slots=1) as runner:
        report = runner.submit(source, [""] * 3, _modules={"counter": COUNTER}).result()

    assert [case.stdout for case in report.cases] == [b"1"] * 3


@pytest.mark.parametrize("per_case", [False, True])
def test_a_module_that_the_compiler_imports_finds_no_shared_file(runner, python, per_case):
    source = """import os, sys
try: shared = not os.path.samestat(os.fstat(3), os.stat(sys.argv[0]))  # a cold Python has the script there
except OSError: shared = False
print(shared)
normalize = max"""
    files = {"unicodedata.py": source}
    inputs = [Input(files=files if per_case else {})] * 3

    report = runner.run("\xe9 = 1", inputs, files={} if per_case else files)

    built_in = subprocess.check_output([python, "-c", "import sys; print(sys.builtin_module_names)"])
    said = b"" if b"unicodedata" in built_in else b"False\n"  # Debian's has it built in
    assert [case.stdout for case in report.cases] == [said] * 3


def test_a_case_cannot_read_how_the_one_before_it_ended():
    search = """import sys
frame = sys._getframe()
while 'self' not in frame.f_locals: frame = frame.f_back
print(any(frame.f_locals['self'].done.raw[1:]))"""
    with Runner(slots=1) as runner:
        runner.run("exit(42)")

        assert runner.run(search).cases[0].stdout == b"False\n"


def test_a_case_forked_from_a_server_with_threading_has_a_main_thread_of_its_own(runner):
    source = """import logging, os, threading
main = threading.main_thread()
threading.Thread(target=lambda: (main.join(), logging.warning("after"))).start()
print(main is threading.current_thread(), main.native_id == os.getpid(), threading.active_count())"""

    (case,) = runner.submit(source, _modules={"eager": "import logging, threading"}).result().cases

    assert (case.stdout, case.stderr) == (b"True True 2\n", b"WARNING:root:after\n")


def test_memory_that_a_package_has_only_reserved_is_not_made_resident_by_keeping_it_warm(runner):
    setting = Path("/sys/kernel/mm/transparent_hugepage/enabled")
    if setting.exists() and "[always]" in setting.read_text():
        pytest.skip("this host gives huge pages unasked")
    sparse = "import mmap; memory = mmap.mmap(-1, 128 << 20, mmap.MAP_PRIVATE); memory[::2 << 20] = bytes(64)"

    (case,) = runner.submit("import json", _modules={"sparse": sparse}).result().cases

    assert (case.outcome, case.memory_bytes < 64 << 20) == ("ok", True)
