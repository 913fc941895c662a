"""Each further language on its real toolchain, and the dialects.

The toolchains of Haskell, Kotlin, OCaml and Pascal are too large for CI. `make test-languages` adds them.
"""

from typing import NamedTuple

import pytest

from bubblet import Limits, Runner
from bubblet.judging.comparison import failed
from bubblet.model import MIB
from bubblet.model.errors import LanguageError
from tests.conftest import need, need_language


class Trial(NamedTuple):
    """A program that recurses deeply on the input 1, crashes on 2 and allocates for ever on 3."""

    source: str
    crash: str


TRIALS = {
    "csharp": Trial(
        """using System; using System.Collections.Generic; using System.Numerics;
        class P { static unsafe int D(int n) => n == 0 ? 0 : 1 + D(n - 1);
          static void Main() { var n = int.Parse(Console.ReadLine()); var all = new List<string>();
            if (n == 2) throw new Exception("boom");
            while (n == 3) all.Add(new string('x', 1 << 20));
            Console.Write("é" + new BigInteger(D(100000))); } }""",
        "System.Exception: boom",
    ),
    "kotlin": Trial(
        """fun d(n: Int): Int = if (n == 0) 0 else 1 + d(n - 1)
        fun main() { val n = readLine()!!.toInt(); val all = ArrayList<String>()
            if (n == 2) error("boom")
            while (n == 3) all.add("x".repeat(1 shl 20))
            print("é" + d(100000)) }""",
        "IllegalStateException: boom",
    ),
    "haskell": Trial(
        """import qualified Data.Map as Map
main = readLn >>= \\n -> case n :: Int of
  2 -> error "boom"
  3 -> print (Map.size (Map.fromList (zip [n ..] [n ..])))
  _ -> putStr ("é" ++ show (foldr (+) 0 (replicate 100000 n)))""",
        "boom",
    ),
    "ocaml": Trial(
        """let rec d n = if n = 0 then 0 else 1 + d (n - 1)
        let rec grow all = grow (String.make 1000000 'x' :: all)
        let () = match read_int () with 2 -> failwith "boom" | 3 -> grow []
          | _ -> Printf.printf "é%d" (d 100000)""",
        'Failure("boom")',
    ),
    "pascal": Trial(
        """uses math; var n: longint; p: pointer;
        function d(n: longint): longint; begin if n = 0 then d := 0 else d := 1 + d(n - 1) end;
        begin readln(n); if n = 2 then write(1 div (n - 2));
          while n = 3 do begin getmem(p, 1000000); fillchar(p^, 1000000, 1) end;
          write('é', d(100000)) end.""",
        "Division by zero",
    ),
    "ruby": Trial(
        """require "set"
        def d(n) = n == 0 ? 0 : 1 + d(n - 1)
        def boom = raise("boom")
        n, all = gets.to_i, []
        boom if n == 2
        all << "x" * 1_000_000 while n == 3
        print "é", d(100_000)""",
        "boom (RuntimeError)",
    ),
    "php": Trial(
        """<?php function d($n) { return $n ? 1 + d($n - 1) : 0; }
        $n = (int) fgets(STDIN);
        if ($n == 2) throw new Exception("boom");
        while ($n == 3) $all[] = str_repeat("x", 1000000);
        if (ctype_digit("1")) echo "é", d(100000);""",
        "Uncaught Exception: boom",
    ),
    "perl": Trial(
        """use List::Util "max"; sub d { $_[0] ? 1 + d($_[0] - 1) : 0 }
        my $n = <STDIN>; die "boom" if $n == 2; push @all, "x" x 1000000 while $n == 3;
        print "é", max(d(100000))""",
        "boom at",
    ),
    "lua": Trial(
        """local function d(n) return n == 0 and 0 or 1 + d(n - 1) end
        local n, all = io.read("*n"), {}
        if n == 2 then error("boom") end
        while n == 3 do all[#all + 1] = string.rep("x", 1000000) end
        io.write("é", d(100000))""",
        "boom",
    ),
    "typescript": Trial(
        """const d = (n: number): number => (n ? 1 + d(n - 1) : 0);
        const name = Number(require("fs").readFileSync(0)), all: Uint8Array[] = [];
        if (name == 2) throw new RangeError("boom");
        while (name == 3) all.push(new Uint8Array(1e6).fill(1));
        process.stdout.write(`é${d(100000)}`);""",
        "RangeError: boom",
    ),
    "pypy": Trial(
        """import sys
assert sys.implementation.name == "pypy"
sys.setrecursionlimit(10**6)
def d(n): return n and 1 + d(n - 1)
n, all = int(input()), []
if n == 2: raise KeyError("boom")
while n == 3: all.append(b"x" * (10**6 + len(all)))
print(f"é{d(100000)}", end="")""",
        "KeyError: 'boom'",
    ),
}


@pytest.mark.parametrize("language", TRIALS)
def test_a_language_runs_crashes_and_meets_its_limit(runner, language):
    need_language(runner, language)
    trial, limits = TRIALS[language], Limits(memory_bytes=256 * MIB)

    report = runner.run(trial.source, ["1\n", "2\n", "3\n"], language=language, limits=limits)

    fine, crashed, greedy = report.cases
    assert (fine.outcome, fine.stdout.decode(), fine.stderr) == ("ok", "é100000", b""), report
    assert (crashed.outcome, greedy.outcome) == ("runtime_error", "memory_limit")
    assert trial.crash in failed(crashed).detail


def test_typescript_still_refuses_a_wrong_type_and_an_unknown_name(runner):
    need(runner.languages()["typescript"] is None, "typescript")
    report = runner.run("const n: number = 'one'; globals.n = n", language="typescript")
    assert report.cases[0].outcome == "compile_error"
    assert b"TS2322" in report.compile.stderr and b"'globals'" in report.compile.stderr


def test_typescript_may_use_what_node_has(runner):
    need(runner.languages()["typescript"] is None, "typescript")
    source = """import "fs"; global.last = [1, 2].at(-1); exports.a = new Error(__dirname, {cause: null});
        setImmediate(() => console.log(global.last, Object.hasOwn({}, __filename)))"""
    report = runner.run(source, language="typescript")
    assert report.cases[0].stdout == b"2 false\n", report


@pytest.mark.parametrize(
    ("dialect", "source"),
    [
        ("cpp:c++14", "int main() { return __cplusplus == 201402 && __STRICT_ANSI__; }"),
        ("rust:2015", "fn main() { let async = std::env::args().count() as u8; let _n = async + 255; }"),
        ("java:assertions", "class A { public static void main(String[] w) { assert false; } }"),
    ],
)
def test_a_dialect_changes_the_options(runner, dialect, source):
    need(dialect in runner._dialects(), dialect)
    assert runner.run(source, language=dialect).cases[0].outcome == "runtime_error"


@pytest.mark.needs("landlock")
def test_csharp_is_refused_by_name_where_mono_would_abort():
    with Runner(slots=1, profile="landlock") as runner:
        assert "needs /proc" in runner.languages()["csharp"]


def test_an_unknown_dialect_lists_the_known(runner):
    with pytest.raises(LanguageError, match="choose from rust:2015"):
        runner.run("", language="rust:1999")


@pytest.mark.parametrize(
    ("language", "source"),
    [
        ("bash", 'printf %s "$ROOM$OTHER"'),
        ("python", "import os; print(end=os.getenv('ROOM') + os.getenv('OTHER'))"),
    ],
)
def test_a_variable_follows_each_submission_s_limit_and_the_policy_prints_it(tmp_path, language, source):
    (tmp_path / "sized.toml").write_text(
        f'[{language}.environment]\nROOM = "{{half_mib}}/{{seven_eighths_mib}}"\nOTHER = "{{main}}"'
    )
    with Runner(slots=1, languages=tmp_path / "sized.toml") as runner:
        need(runner.languages()[language] is None, language)
        asked = Limits(memory_bytes=64 * MIB), None, Limits(memory_bytes=64 * MIB)
        seen = [runner.run(source, language=language, limits=limits).cases[0].stdout for limits in asked]

        assert seen == [b"32/56{main}", b"256/448{main}", b"32/56{main}"]
        assert runner.policy()["environment"][language]["ROOM"] == "256/448"


def test_a_language_that_an_operator_declared_whole_takes_nothing_from_ours(tmp_path):
    (tmp_path / "old.toml").write_text(
        '[haskell]\nextensions = ".hs"\nrun = "cat {source}"\nself_test = "42"'
    )
    with Runner(slots=1, languages=tmp_path / "old.toml") as runner:
        assert runner.run("not compiled", language="haskell").cases[0].stdout == b"not compiled"
