"""A failure's detail is the line that names the error. The samples are as the runtimes print them."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bubblet.judging.comparison import failed
from bubblet.judging.crashes import error_line
from bubblet.judging.failures import compiler_message, with_syntax_errors
from tests.conftest import need

REPORTS = {
    "no valid records": "syntax error at token 3\nno valid records",
    "^ is not an operator": "unexpected token\n^ is not an operator",
    "ValueError: two": """Traceback (most recent call last):
  File "main.py", line 1, in <module>
KeyError: 1

During handling of the above exception, another exception occurred:

Traceback (most recent call last):
  File "main.py", line 3, in <module>
ValueError: two
lines""",
    "java.lang.ArithmeticException: / by zero": """
Exception in thread "main" java.lang.ExceptionInInitializerError
\tat Main.main(Main.java:2)
Caused by: java.lang.ArithmeticException: / by zero
\t... 1 more""",
    "java.lang.StackOverflowError": 'Exception in thread "main" java.lang.StackOverflowError'
    + "\n\tat Main.f(Main.java:1)" * 1024,
    "TypeError: x is not a function": """/box/work/main.js:1
throw new TypeError("x is not a function")
^

TypeError: x is not a function
    at Object.<anonymous> (/box/work/main.js:1:7)

Node.js v20.20.2""",
    "panicked at main.rs:1:13:\nno way": """thread 'main' (2) panicked at main.rs:1:13:
no way
note: run with `RUST_BACKTRACE=1` environment variable to display a backtrace""",
    "panicked at 'no way', main.rs:1:13": """thread 'main' panicked at 'no way', main.rs:1:13
note: run with `RUST_BACKTRACE=1` environment variable to display a backtrace""",
    "panic: runtime error: index out of range": """panic: runtime error: index out of range

goroutine 1 [running]:
main.main()
\t/box/work/main.go:3 +0x1d""",
    "std::out_of_range:  stoi": """terminate called after throwing an instance of 'std::out_of_range'
  what():  stoi""",
    "the program's own last words": "first\nthe program's own last words",
}


@pytest.mark.parametrize("line", REPORTS)
def test_the_line_that_names_the_error_is_found(line):
    assert error_line(f"Error: only a log line\n{REPORTS[line]}\n".encode()).decode() == line


@pytest.mark.parametrize(
    ("language", "source", "words"),
    [
        ("c", '#include <stdio.h>\nint main(void) {\nprintf("Error: %d", 1L);\nreturn x; }', "undeclared"),
        ("c", "int mian(void) { return 0; }", "undefined reference to `main'"),
        ("cpp", "struct A { static int n; }; int main() { return A::n; }", "undefined reference to `A::n'"),
        ("go", 'package main\nimport "os"\nfunc main() {}', "imported and not used"),
        ("go", "package main\nfunc mian() {}", "main is undeclared"),
        (
            "java",
            'class A { Object a = "error: " + new Integer(3);\nint f() {} }',
            "missing return",
        ),
        ("java", "class Solution { int add(int a, int b) { return a + b; } }", "Main method not found"),
        ("java", "class A { int b = 1\n    ^ zz; }", "cannot find symbol"),
        ("python", 'print("Error: one") print()', "SyntaxError"),
        ("bash", "if then fi", "syntax error"),
        ("perl", "my $x = ;", "syntax error"),
        ("ruby", "def f", "syntax error"),
    ],
)
def test_a_program_that_cannot_start_is_told_its_real_mistake(runner, language, source, words):
    need(runner.languages()[language] is None, language)

    report = with_syntax_errors(runner.run(source, language=language))

    (case,) = report.cases
    assert words in (compiler_message(report) if case.outcome == "compile_error" else failed(case).detail)


@given(st.binary())
def test_any_bytes_give_a_short_line(stderr):
    assert len(error_line(stderr * 99)) <= 128 << 10
