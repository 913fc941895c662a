"""Inputs that broke other judges, each with its right result."""

import os
import shutil
import subprocess
import sys

import pytest

from bubblet import Limits, Runner
from bubblet.languages import programs
from tests.conftest import java_version, need, need_language

MIB = 1 << 20
SUM_CPP = '#include <cstdio>\nint main() { int a, b; scanf("%d %d", &a, &b); printf("%d\\n", a + b); }'


def run(runner, language, source, inputs=("",), **limits):
    need(runner.languages()[language] is None, language)
    return runner.run(source, inputs, language=language, limits=Limits(**limits))


def outputs(report):
    assert report.ok, report
    return [case.stdout for case in report.cases]


def test_one_compile_serves_ten_ordered_inputs(runner, monkeypatch):
    compiles, compiled = [], programs.compiled
    monkeypatch.setattr(programs, "compiled", lambda *a: compiles.append(a) or compiled(*a))

    report = run(runner, "cpp", SUM_CPP, [f"{n} 1" for n in range(10)])

    assert outputs(report) == [b"%d\n" % (n + 1) for n in range(10)]
    assert len(compiles) == 1


def test_java_starts_in_128_mb_and_only_live_data_meets_the_limit(runner):
    source = """import java.util.*;
public class Main { public static void main(String[] words) {
    String what = new Scanner(System.in).next();
    List<byte[]> held = new ArrayList<>();
    for (int i = 0; i < 20000 && !what.equals("hello"); i++) {
        held.add(new byte[100000]);
        if (what.equals("garbage") && held.size() > 200) held.remove(0);
    }
    System.out.println("hello");
} }"""
    report = run(runner, "java", source, ["hello", "garbage", "hoard"], memory_bytes=128 * MIB)

    assert [case.outcome for case in report.cases] == ["ok", "ok", "memory_limit"]


def test_however_java_runs_out_of_memory_it_is_a_memory_limit(runner):
    source = """import java.util.*;
public class Main { static List<Object> held = new LinkedList<>();
    static int fill(String what, int depth) {
        if (depth > 0) return fill(what, depth - 1) + 1;
        while (true) held.add(what.contains("direct") ? java.nio.ByteBuffer.allocateDirect(1 << 20)
            : what.contains("threads") ? sleeper() : new long[what.contains("deep") ? 2_000_000_000 : 1]);
    }
    static Thread sleeper() {
        Thread t = new Thread(() -> { while (true) java.util.concurrent.locks.LockSupport.park(); });
        t.setDaemon(true); t.start(); return t;
    }
    public static void main(String[] words) {
        String what = new Scanner(System.in).nextLine();
        Runnable work = () -> fill(what, what.contains("deep") ? 2000 : 0);
        if (what.contains("aside")) new Thread(work).start(); else work.run();
} }"""
    ways = ["small", "small aside", "deep", "deep aside", "direct"]

    report = run(runner, "java", source, [*ways, "threads"], memory_bytes=96 * MIB, processes=32)

    assert [case.outcome for case in report.cases] == ["memory_limit"] * len(ways) + ["runtime_error"]


def test_java_can_hold_most_of_its_limit_in_one_array(runner):
    source = "class A { public static void main(String[] w) { System.out.print(new int[45000000].length); } }"

    assert outputs(run(runner, "java", source, memory_bytes=256 * MIB)) == [b"45000000"]


@pytest.mark.parametrize("source", ["%s", "class Solution { %s } class Grid { int main; }"])
def test_java_s_main_may_take_no_arguments(runner, source):
    if java_version() < 25:
        pytest.skip("needs Java 25; run make test-toolchains")

    assert outputs(run(runner, "java", source % "void main() { IO.print(42); }")) == [b"42"]


def test_java_starts_the_class_that_has_the_main_method(runner):
    source = """public class Main { static final long BIG = 1L << 40; double half = .5;
            static Runnable say(String... words) { Start.main(words); return () -> {}; } }
        class Start implements Cloneable { static final long BIG = 1L << 40; double half = .5;
            public static void main(String[] words) { Runnable r = () -> System.out.print("a" + words.length);
                r.run(); } }"""

    assert outputs(run(runner, "java", source)) == [b"a0"]


def test_javascript_meets_the_memory_limit(runner):
    source = "const held = []; for (let i = 0; i < 1000; i++) held.push(new Array(1e5).fill(i))"

    assert run(runner, "javascript", source, memory_bytes=128 * MIB).cases[0].outcome == "memory_limit"


def test_javascript_s_garbage_does_not_meet_a_small_limit(runner):
    source = "const kept = []; for (let i = 0; i < 5e6; i++) kept[i % 10000] = {i, more: [i]}"

    assert run(runner, "javascript", source, memory_bytes=64 * MIB).ok


# Each holds as many MiB as its input says, and replaces them until it has made 500 MiB of garbage.
CHURNING = {
    "go": """package main
import "fmt"
func main() {
    var mib int; fmt.Scan(&mib); held := make([][]byte, mib << 10)
    for i := 0; i < (mib + 500) << 10; i++ {
        piece := make([]byte, 1024); piece[0] = 1; held[i % len(held)] = piece
    }
}""",
    "pypy": """mib = int(input())
held = [None] * (mib << 10)
for i in range((mib + 500) << 10): held[i % len(held)] = [i] * 128""",
}


@pytest.mark.parametrize(("language", "live_mib"), [("go", 144), ("pypy", 100)])
def test_a_collector_is_told_the_memory_limit(runner, language, live_mib):
    report = run(runner, language, CHURNING[language], [str(live_mib), "300"], memory_bytes=256 * MIB)

    assert [case.outcome for case in report.cases] == ["ok", "memory_limit"]


def test_eight_numpy_programs_multiply_at_once_in_256_mb():
    source = "import numpy as np; a = np.ones((300, 300)); print((a @ a)[0, 0])"
    with Runner(slots=8) as runner:
        futures = [
            runner.submit(source, limits=Limits(memory_bytes=256 * MIB), cold=n == 0) for n in range(8)
        ]

    assert [outputs(future.result()) for future in futures] == [[b"300.0\n"]] * 8


@pytest.mark.needs("namespaces")
def test_multiprocessing_has_a_private_dev_shm(runner):
    need(runner.profile != "single-process", "a profile with processes")
    name = os.urandom(8).hex()
    source = f"""import multiprocessing, os
print(os.listdir("/dev/shm"), multiprocessing.get_context("fork").Pool(2).map(abs, [-1, -2]))
open("/dev/shm/{name}", "w")
"""
    assert outputs(runner.run(source, [""] * 3)) == [b"[] [1, 2]\n"] * 3
    assert name not in os.listdir("/dev/shm")


@pytest.mark.parametrize(
    ("language", "source"),
    [
        (
            "cpp",
            """#include <cstdio>
int dfs(int n) { volatile char pad[64]; pad[0] = 1; return n ? dfs(n - 1) + pad[0] : 0; }
int main() { printf("%d\\n", dfs(1000000)); }""",
        ),
        (
            "java",
            """public class Main { static int dfs(int n) { return n == 0 ? 0 : dfs(n - 1) + 1; }
public static void main(String[] words) { System.out.println(dfs(1000000)); } }""",
        ),
        ("javascript", "const dfs = n => n && dfs(n - 1) + 1; console.log(dfs(100000) * 10)"),
        (
            "python",  # through C, so that it uses the machine's stack
            """import functools, sys
sys.setrecursionlimit(10**6)
dfs = functools.cache(lambda n: n and dfs(n - 1) + 1)
print(dfs(10**5) * 10 if sys.version_info < (3, 12) else 10**6)""",
        ),
    ],
)
def test_deep_recursion_passes(runner, language, source):
    assert outputs(run(runner, language, source)) == [b"1000000\n"]


def test_a_byte_that_is_not_text_is_kept(runner):
    report = runner.run("import sys; sys.stdout.buffer.write(sys.stdin.buffer.read())", [b"\xff", b"fine"])

    assert outputs(report) == [b"\xff", b"fine"]
    first, second = report.to_json()["cases"]
    assert (first["stdout"], first["stdout_base64"]) == ("\ufffd", "/w==")
    assert "stdout_base64" not in second


def test_five_megabytes_of_output_arrive_whole(runner):
    assert outputs(runner.run("print('x' * 5_000_000)")) == [b"x" * 5_000_000 + b"\n"]


def test_modest_output_passes_and_a_flood_is_an_output_limit(runner):
    report = runner.run(
        "for n in range(int(input())): print(n + 1)", ["3000", "100000000"], limits=Limits(output_bytes=MIB)
    )

    assert [case.outcome for case in report.cases] == ["ok", "output_limit"]
    assert report.cases[0].stdout.split() == [b"%d" % (n + 1) for n in range(3000)]


def test_twenty_megabytes_are_echoed_while_they_are_read(runner):
    content = os.urandom(20 * MIB)
    source = "import shutil, sys; shutil.copyfileobj(sys.stdin.buffer, sys.stdout.buffer)"

    assert outputs(run(runner, "python", source, [content], output_bytes=20 * MIB)) == [content]


def test_unread_input_does_not_stall(runner):
    assert outputs(runner.run("print('ignored')", [bytes(5 * MIB)])) == [b"ignored\n"]


@pytest.mark.parametrize("language", ["javascript", "typescript"])
def test_node_s_output_is_whole_though_it_exits_at_once(runner, language):
    source = 'const text = "x".repeat(3e6); console.log(text); console.error(text); process.exit(0)'

    (case,) = run(runner, language, source).cases

    assert (case.outcome, len(case.stdout), len(case.stderr)) == ("ok", 3_000_001, 3_000_001)


def test_node_opens_dev_stdin(runner):
    source = (
        "const [a, b] = require('fs').readFileSync('/dev/stdin', 'utf8').split(' '); console.log(+a + +b)"
    )

    assert outputs(run(runner, "javascript", source, ["1 2"])) == [b"3\n"]


@pytest.mark.parametrize(
    "start",
    [
        "public class Sum {",
        "package a.b;\n// public class Wrong {\nclass A { public class B {} }\npublic final class Sum {",
        "\ufeffclass Solution {",
    ],
)
def test_a_java_class_may_have_any_name(runner, start):
    source = start + ' public static void main(String[] words) { System.out.println("\u00e9"); } }'

    assert outputs(run(runner, "java", source)) == ["\u00e9\n".encode()]


READS_A_FILE_AT_HOME = """#include <stdio.h>
int main(void) {
#ifndef ONLINE_JUDGE
    freopen("input.txt", "r", stdin);
#endif
    putchar(getchar());
}"""
ASKS_FOR_A_JUDGE = {
    "c": READS_A_FILE_AT_HOME,
    "cpp": READS_A_FILE_AT_HOME,
    "cpp:gnu++17": READS_A_FILE_AT_HOME,
    "java": """class A { public static void main(String[] words) throws Exception {
        if (System.getProperty("ONLINE_JUDGE") == null)
            System.setIn(new java.io.FileInputStream("input.txt"));
        System.out.print((char) System.in.read()); } }""",
    "csharp": "class A { static void Main() {\n#if ONLINE_JUDGE\nSystem.Console.Write(7);\n#endif\n} }",
    "pascal": "begin {$ifdef ONLINE_JUDGE} write(7) {$endif} end.",
}


@pytest.mark.parametrize("language", ASKS_FOR_A_JUDGE)
def test_a_contest_program_finds_that_it_is_on_a_judge(runner, language):
    need_language(runner, language.partition(":")[0])

    assert outputs(runner.run(ASKS_FOR_A_JUDGE[language], ["7"], language=language)) == [b"7"]


def test_sqrt_links_in_c(runner):
    source = """#include <math.h>
#include <stdio.h>
int main() { double x; scanf("%lf", &x); printf("%g", sqrt(x)); }"""

    assert outputs(run(runner, "c", source, ["9"])) == [b"3"]


def test_the_compiler_cannot_read_a_host_file(runner, tmp_path):
    secret = f"canary_{os.urandom(8).hex()}"
    (tmp_path / "secret.h").write_text(secret)
    source = f'#include "{tmp_path}/secret.h"\n'
    need(shutil.which("gcc"), "gcc")
    assert secret in subprocess.run(["gcc", "-E", "-"], input=source, capture_output=True, text=True).stdout

    report = run(runner, "c", source, ["", ""])

    assert [case.outcome for case in (report.compile, *report.cases)] == ["compile_error"] * 3
    assert secret.encode() not in report.compile.stderr


@pytest.mark.parametrize(
    "source", ['#include "/dev/zero"', "char huge[100000000] = {1}; int main() {}"], ids=["endless", "huge"]
)
def test_a_compile_bomb_is_a_bounded_compile_error(source):
    with Runner(slots=1, memory_budget_bytes=256 * MIB) as runner:
        report = run(runner, "c", source, memory_bytes=64 * MIB)

    assert report.cases[0].outcome == "compile_error"
    assert report.compile.outcome != "ok"


def test_a_venv_brings_its_packages_read_only_and_not_its_surroundings(tmp_path):
    import numpy

    project = tmp_path / "my project"  # the venv is made in the project's own folder
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", project], check=True)
    (project / ".env").write_text("secret")
    (packages,) = project.glob("lib/*/site-packages")
    for name in ("numpy", "numpy.libs"):
        shutil.copytree(
            f"{numpy.__path__[0]}/../{name}", packages / name, ignore=shutil.ignore_patterns("tests")
        )
    source = f"""import numpy, sys
print(numpy.ones(2).sum(), sys.prefix.endswith("my project"))
for path, mode in (({str(project / ".env")!r}, "r"), (numpy.__file__, "a")):
    try:
        open(path, mode)
    except OSError:
        print("denied")
"""
    with Runner(python=project / "bin" / "python", slots=1) as runner:
        for cold in (False, True):
            assert outputs(runner.run(source, cold=cold)) == [b"2.0 True\ndenied\ndenied\n"]
