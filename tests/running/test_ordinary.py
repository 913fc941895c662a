"""A program that works in a terminal works in the sandbox."""

import os
import tracemalloc

import pytest

from bubblet import Input, InputError, Limits, Runner, Sandbox
from bubblet.model import MIB
from tests.confinement.conftest import unconfined
from tests.conftest import need

TOO_LARGE = {
    "python": "[0] * 10**11",
    "c": """#include <stdlib.h>
        int main(void) { volatile char *p = malloc(1L << 40); p[5] = 1; return p[5] - 1; }""",
    "cpp": "#include <vector>\nstd::vector<char> kept; int main() { kept.resize(1L << 40); }",
    "java": "class Main { public static void main(String[] w) { long[] a = new long[2_000_000_000]; } }",
    "javascript": "new Float64Array(2 ** 32).fill(1)",
    "rust": 'fn main() { let v = vec![1u8; 1 << 40]; println!("{:p}", v.as_ptr()); }',
    "go": "package main; func main() { n := 1 << 40; v := make([]byte, n); v[5] = 1; println(v[5]) }",
    "csharp": "class A { static void Main() { System.Array.Reverse(new long[2000000000]); } }",
    "ruby": "'x' * (1 << 40)",
    "php": "<?php echo str_repeat('x', 1 << 40);",
    "perl": "my $n = 1 << 40; print 'x' x $n",
    "lua": "local t = {} for i = 1, 9 do t[i] = string.rep('x', 2000000000) end",
    "pypy": "x = b'x' * 10**11",
}
TALK_TO_ITSELF = """import socket
server = socket.socket()
server.bind(("localhost", 8000))  # fails if an earlier case has left the port in TIME_WAIT
server.listen()
client = socket.create_connection(("localhost", 8000))
near, _ = server.accept()
near.sendall(b"hi")
near.close()  # first, so that the port is left in TIME_WAIT
print(client.recv(2))"""


@pytest.fixture(scope="module")
def sampled(runner):
    """A runner with no cgroups."""
    with Runner(slots=1, profile="namespaces" if runner.profile == "full" else runner.profile) as made:
        yield made


@pytest.mark.parametrize("language", TOO_LARGE)
def test_an_allocation_that_the_limit_could_never_hold_is_a_memory_limit(runner, sampled, language):
    need(runner.languages()[language] is None, language)
    program = runner.compile(TOO_LARGE[language], language=language)

    cases = [each.run(program, limits=Limits(memory_bytes=128 * MIB)).cases[0] for each in (runner, sampled)]

    assert [(case.outcome, case.limits_hit) for case in cases] == [("memory_limit", ("memory_bytes",))] * 2


@pytest.mark.parametrize("language", ["c", "cpp"])
def test_so_is_a_global_array_that_is_too_large_to_load(runner, sampled, language):
    need(runner.languages()[language] is None, language)
    source = "int grid[%d][1000]; int main(int n, char **w) { grid[n][n] = n; return **(int **)&grid[5][0]; }"

    def outcome(each, rows):
        return (
            each.run(source % rows, language=language, limits=Limits(memory_bytes=128 * MIB)).cases[0].outcome
        )

    assert [outcome(runner, 10**9), outcome(sampled, 400_000)] == ["memory_limit"] * 2
    assert outcome(runner, 150_000) == "runtime_error"  # that one loads, and follows a null pointer


IN_A_THREAD = {
    "python": """import threading
class OutOfMemoryError(Exception): pass
def work():
    if what == "crash": raise OutOfMemoryError("cannot allocate a seat")
    [0] * 10**11
what = input()
if what == "answer": print(42)
if what == "file": print(42, file=open("answer", "w"))
threading.Thread(target=work).start()""",
    "java": """class Main { public static void main(String[] w) throws Exception {
        String what = new java.util.Scanner(System.in).next();
        if (what.equals("answer")) System.out.println(42);
        if (what.equals("file")) new java.io.FileOutputStream("answer").write(42);
        new Thread(() -> {
            if (what.equals("crash")) throw new OutOfMemoryError("bank: cannot allocate a seat");
            long[] a = new long[2_000_000_000]; }).start(); } }""",
}


@pytest.mark.parametrize("language", IN_A_THREAD)
def test_so_is_a_thread_s_allocation_that_left_the_program_with_nothing_to_print(runner, language):
    need(
        runner.languages()[language] is None and runner.profile != "single-process", f"threads in {language}"
    )

    report = runner.run(
        IN_A_THREAD[language], ["silent", "answer", "file", "crash"], language=language, collect=["answer"]
    )

    assert [case.outcome for case in report.cases] == ["memory_limit", "ok", "ok", "ok"]
    assert all(b"Exception in thread" in case.stderr for case in report.cases)


@pytest.mark.parametrize(("then", "outcome"), [("print(1)", "ok"), ("1 / 0", "runtime_error")])
def test_a_program_that_catches_a_refused_allocation_is_judged_by_what_it_does_next(runner, then, outcome):
    source = f"import traceback\ntry: [0] * 10**11\nexcept MemoryError: traceback.print_exc()\n{then}"
    assert runner.run(source).cases[0].outcome == outcome


@pytest.mark.parametrize(
    ("language", "source", "outcome"),
    [
        ("c", 'int main(void) {\n\tfprintf(stderr, "Out of memory");\n}', "compile_error"),
        ("java", "class A { int a = new java.lang.OutOfMemoryError() }", "compile_error"),
        ("rust", 'fn main() {\n    let n: u8 = "not enough memory";\n}', "compile_error"),
        ("python", 'print "Out of memory"', "runtime_error"),
        ("javascript", 'if (undefined.full) throw "Out of memory"', "runtime_error"),
    ],
)
def test_a_quoted_line_of_the_source_is_not_taken_for_a_refused_allocation(runner, language, source, outcome):
    need(runner.languages()[language] is None, language)

    report = runner.run(source, language=language)

    failed = report.compile or report.cases[0]
    assert b"emory" in failed.stderr
    assert (failed.outcome, failed.limits_hit) == (outcome, ())


def test_node_has_room_for_webassembly_and_still_meets_its_limit(sampled):
    need(sampled.languages()["javascript"] is None, "javascript")
    source = """const pages = +require("fs").readFileSync(0, "utf8");
        const memories = [1, pages].map(initial => new WebAssembly.Memory({initial}));
        for (let i = 0; i < 20; i++) new Uint8Array(memories[1].buffer).fill(i)"""

    report = sampled.run(source, ["1", "8000"], language="javascript", limits=Limits(memory_bytes=128 * MIB))

    assert [case.outcome for case in report.cases] == ["ok", "memory_limit"]


MANY_THREADS = {
    "python": """import threading
all_started = threading.Barrier(61)
for _ in range(60):
    threading.Thread(target=lambda: (bytes(5000), all_started.wait()), daemon=True).start()
all_started.wait()
print(len(b"x" * (60 << 20)) >> 20)""",
    "cpp": """#include <latch>
        #include <cstdio>
        #include <thread>
        #include <vector>
        std::latch all_started(61); std::vector<char> kept[61];
        int main() { std::jthread threads[60];
            for (int i = 0; i < 60; i++)
                threads[i] = std::jthread([i] { kept[i].resize(5000); all_started.arrive_and_wait(); });
            all_started.arrive_and_wait(); kept[60].resize(60 << 20); puts("60"); }""",
}


@pytest.mark.parametrize("profile", ["full", "namespaces", "landlock"])
@pytest.mark.parametrize(("language", "cold"), [("python", False), ("python", True), ("cpp", False)])
def test_a_program_has_room_for_all_its_threads_and_its_memory(profile, language, cold):
    with Runner(slots=1, profile=profile) as runner:
        need(runner.languages()[language] is None, language)
        limits = Limits(memory_bytes=128 * MIB)
        (case,) = runner.run(MANY_THREADS[language], language=language, limits=limits, cold=cold).cases
    assert (case.outcome, case.stdout, case.stderr) == ("ok", b"60\n", b"")


def test_a_crash_with_no_large_allocation_stays_a_crash(runner):
    assert runner.run("import ctypes; ctypes.string_at(0)").cases[0].outcome == "runtime_error"


@pytest.mark.needs("namespaces")
@pytest.mark.parametrize("cold", [False, True])
def test_the_user_has_a_name_and_the_hosts_accounts_are_not_there(runner, cold):
    source = """import getpass, grp, os, pwd
del os.environ["USER"]
print(getpass.getuser(), pwd.getpwuid(os.getuid()).pw_dir == os.getcwd(), grp.getgrgid(os.getgid()).gr_name)
print(*sorted({entry[0] for entry in pwd.getpwall() + grp.getgrall()}))
pwd.getpwuid(os.stat("/usr/bin").st_uid), grp.getgrgid(0)"""
    (case,) = runner.run(source, cold=cold).cases
    assert (case.stdout, case.stderr) == (b"bubblet True bubblet\nbubblet host unmapped\n", b"")


@pytest.mark.needs("namespaces")
def test_each_case_has_pseudo_terminals_of_its_own(runner, sampled):
    source = """import os, pty
print(os.listdir("/dev/pts"), flush=True)
pid, terminal = pty.fork()
if not pid:
    os.execvp("sh", ["sh", "-c", "test -t 0 && echo $(tty) > /dev/tty"])
print(open(terminal, "rb").readline())"""
    ours = os.openpty()
    try:
        printed = {case.stdout for each in (runner, sampled) for case in each.run(source, [""] * 3).cases}
    finally:
        list(map(os.close, ours))
    assert printed == {b"['ptmx']\nb'/dev/pts/0\\r\\n'\n"}


def test_a_plot_is_saved_with_nothing_on_standard_error(runner):
    source = "import matplotlib.pyplot as plt; plt.plot([1, 2]); plt.savefig('a.png')"
    (case,) = runner.run(source, collect=["a.png"], limits=Limits(cpu_seconds=30)).cases
    assert (case.stderr, case.files["a.png"][:4]) == (b"", b"\x89PNG")


def test_a_program_built_with_sanitizers_runs_and_reports(tmp_path):
    (tmp_path / "languages.toml").write_text(
        '[c]\ncompile = "gcc -g -fsanitize=address,undefined -o out/main {source}"'
    )
    source = """#include <stdio.h>
        #include <stdlib.h>
        int main(void) { int n; char *p = malloc(4); if (scanf("%d", &n)) p[n] = 1; free(p); }"""
    with Runner(slots=1, languages=tmp_path / "languages.toml") as runner:
        need(runner.profile == "full" and runner.languages()["c"] is None, "C and the full profile")
        right, wrong = runner.run(source, ["3", "4"], language="c").cases

    assert (right.outcome, right.stderr) == ("ok", b"")
    assert wrong.outcome == "runtime_error" and b"heap-buffer-overflow" in wrong.stderr


@pytest.mark.needs("namespaces")
@pytest.mark.parametrize("cold", [False, True])
def test_with_loopback_a_case_talks_to_itself_and_the_next_starts_afresh(runner, sampled, cold):
    for each in (runner, sampled):
        cases = each.run(TALK_TO_ITSELF, [""] * 3, loopback=True, cold=cold).cases
        assert [case.stdout for case in cases] == [b"b'hi'\n"] * 3, cases[0].stderr
    assert b"PermissionError" in runner.run(TALK_TO_ITSELF, cold=cold).cases[0].stderr


def test_a_socket_cannot_be_made_to_linger(runner):
    """Left in flight with unsent data, it would stall the kernel's collector as long as the case chose."""
    source = """import socket, struct
for number in (socket.SO_KEEPALIVE, socket.SO_LINGER):
    (made := socket.socket()).setsockopt(socket.SOL_SOCKET, number, struct.pack("ii", 1, 5))
    print(made.getsockopt(socket.SOL_SOCKET, number))"""
    need(runner.profile == "full", "the full profile")

    assert unconfined(source) == b"1\n1\n"
    assert runner.run(source, loopback=True).cases[0].stdout == b"1\n0\n"


@pytest.mark.needs("landlock")
def test_loopback_is_refused_by_name_where_it_would_be_the_hosts():
    with Runner(slots=1, profile="single-process") as runner, pytest.raises(InputError, match="loopback"):
        runner.run("", loopback=True)


@pytest.mark.parametrize("cold", [False, True])
def test_a_helper_may_be_called_main(runner, cold):
    test, helper = "import main; print(main.x, __name__)", {"main.py": "x = 7"}
    reports = (
        runner.run(test, files=helper, cold=cold),
        runner.run(test, [Input(files=helper)], cold=cold),
        runner.run(runner.compile(test), [Input(files=helper)], cold=cold),
    )
    assert [report.cases[0].stdout for report in reports] == [b"7 __main__\n"] * 3


def test_in_a_sandbox_main_is_the_workspaces_file():
    with Sandbox() as sandbox:
        sandbox.run("open('main.py', 'w').write('x = 7'); open('json.py', 'w').write('raise SystemExit')")
        assert sandbox.run("import json, main; print(main.x)").case.stdout == b"7\n"


@pytest.mark.parametrize(
    "inputs", [lambda: [""] * 10_000_000, lambda: [memoryview(bytes(2 << 30))]], ids=["many", "large"]
)
def test_too_much_input_is_refused_before_it_is_copied(runner, inputs):
    given = inputs()
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match=r"at most 1,000,000|larger than 1 GiB"):
            runner.run("", given)
        assert tracemalloc.get_traced_memory()[1] < MIB
    finally:
        tracemalloc.stop()
