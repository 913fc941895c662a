"""The languages: each a short declaration with a self-test.

In a command, `{source}` is the program's file, `{main}` its entry point, `{memory_mib}` the memory limit,
and `{half_mib}`, `{eighth_mib}` and `{ample_mib}` are a half, an eighth, and a gibibyte more than that.
A compiler writes into `out/`, which is all that a case gets from it.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field

_GIB = 1 << 30
_HEADERS = ("/usr/include", "/usr/libexec")
_SANITIZERS = {"ASAN_OPTIONS": "detect_leaks=0"}  # the leak checker needs ptrace


@dataclass(frozen=True, kw_only=True)
class Language:
    """How to build and run one language. `docs/languages.md` describes each field."""

    name: str
    extensions: tuple[str, ...]
    run: tuple[str, ...]
    self_test: str  # reads two numbers and prints their sum
    compile: tuple[str, ...] = ()
    source: str = ""
    locate: tuple[str, ...] = ()
    folders: tuple[str, ...] = ()
    environment: Mapping[str, str] = field(default_factory=dict)
    reserved_bytes: int = 256 << 20
    unix_newlines: bool = False

    @property
    def source_name(self) -> str:
        return self.source or f"main{self.extensions[0]}"


def _words(command: str) -> tuple[str, ...]:
    return tuple(command.split())


BUILT_IN = (
    Language(
        name="python",
        extensions=(".py", ".py3"),
        run=_words("python {source}"),
        environment={
            "PYTHONHASHSEED": "0",  # so that a set's order, and a verdict that rests on it, never changes
            "PYTHONDONTWRITEBYTECODE": "1",
            # A BLAS pool does not survive a fork, and on a large host would use up the process limit.
            "OPENBLAS_NUM_THREADS": "1",
            "OMP_NUM_THREADS": "1",
            "MKL_NUM_THREADS": "1",
        },
        self_test="print(sum(map(int, input().split())))",
    ),
    Language(
        name="c",
        extensions=(".c",),
        compile=_words("gcc -O2 -std=gnu17 -pipe -pthread -o out/main {source} -lm"),
        run=("out/main",),
        folders=_HEADERS,
        environment=_SANITIZERS,
        self_test="""#include <stdio.h>
            int main(void) { int a, b; if (scanf("%d %d", &a, &b)) printf("%d", a + b); }""",
    ),
    Language(
        name="cpp",
        extensions=(".cpp", ".cc", ".cxx", ".c++"),
        compile=_words("g++ -O2 -std=gnu++20 -pipe -pthread -o out/main {source}"),
        run=("out/main",),
        folders=_HEADERS,
        environment=_SANITIZERS,
        self_test="#include <iostream>\nint main() { int a, b; std::cin >> a >> b; std::cout << a + b; }",
    ),
    Language(
        name="java",
        extensions=(".java",),
        source="Main.java",
        compile=_words(
            """javac -encoding UTF-8 -proc:none -d out -J-Xmx1g -J-XX:+UseSerialGC -J-XX:TieredStopAtLevel=1
            -J-XX:-UsePerfData {source}"""
        ),
        # The heap may outgrow the limit, so that the kernel and not the JVM is what stops it. It starts at
        # half the limit and grows only for live data, so garbage alone never gets it there.
        run=_words(
            """java -Xms{half_mib}m -Xmn{eighth_mib}m -Xmx{ample_mib}m -XX:MinHeapFreeRatio=5 -Xss256m
            -XX:+UseSerialGC -XX:-UsePerfData -XX:ActiveProcessorCount=2 -Dfile.encoding=UTF-8
            -cp out {main}"""
        ),
        folders=("conf", "release", "/etc/java-*-openjdk", "/etc/java", "/etc/crypto-policies"),
        reserved_bytes=8 * _GIB,
        self_test="""public class Sum { public static void main(String[] words) {
            var in = new java.util.Scanner(System.in);
            System.out.println(in.nextInt() + in.nextInt()); } }""",
    ),
    Language(
        name="javascript",
        extensions=(".js", ".cjs"),
        run=_words("node --stack-size=65500 --max-old-space-size={memory_mib} {source}"),
        locate=("node", "-p", "path.dirname(path.dirname(process.execPath))"),
        folders=("/usr/share/nodejs",),
        environment={"OPENSSL_CONF": "/dev/null"},
        reserved_bytes=4 * _GIB,
        self_test="""const [a, b] = require('fs').readFileSync('/dev/stdin', 'utf8').split(' ');
            console.log(+a + +b)""",
    ),
    Language(
        name="bash",
        extensions=(".sh", ".bash"),
        run=_words("bash {source}"),
        unix_newlines=True,
        self_test="read a b; echo $((a + b))",
    ),
    Language(
        name="rust",
        extensions=(".rs",),
        compile=_words("rustc -O --edition 2021 -C strip=symbols -C codegen-units=4 -o out/main {source}"),
        run=("out/main",),
        locate=_words("rustc --print sysroot"),
        folders=("/usr/libexec",),
        self_test="""fn main() { let line = std::io::read_to_string(std::io::stdin()).unwrap();
            println!("{}", line.split_whitespace().map(|n| n.parse::<i64>().unwrap()).sum::<i64>()); }""",
    ),
    Language(
        name="go",
        extensions=(".go",),
        compile=_words("go build -ldflags=-s -o out/main {source}"),
        run=("out/main",),
        locate=_words("go env GOROOT"),
        folders=("pkg", "src", "VERSION", "go.env"),
        environment={"GOMAXPROCS": "2", "GOTOOLCHAIN": "local", "CGO_ENABLED": "0", "GO111MODULE": "off"},
        reserved_bytes=4 * _GIB,
        self_test="""package main; import "fmt"
            func main() { var a, b int; fmt.Scan(&a, &b); fmt.Println(a + b) }""",
    ),
)
