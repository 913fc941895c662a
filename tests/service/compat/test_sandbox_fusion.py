"""SandboxFusion's routes, through its own Python client and as verl uses them."""

import base64
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest
from sandbox_fusion import (
    RunCodeRequest,
    RunJupyterRequest,
    SummaryMapping,
    run_code,
    run_jupyter,
    summary_run_code_result,
)

from tests.conftest import need
from tests.service.conftest import QUEUE, SANDBOXES
from tests.service.programs import C_SUM, SLEEP, SUM

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")

QUICK = "[pytest]\naddopts = --disable-plugin-autoload"
WORDS = SummaryMapping(
    Success="ok", Failed="failed", CompileFailed="compile", RunFailed="run", RunTimeout="time"
)


def run(api, code, language="python", **fields):
    endpoint = api.url.replace("//", f"//trainer:{api.token}@")  # a URL is all that some trainers can set
    return run_code(RunCodeRequest(code=code, language=language, **fields), endpoint, max_attempts=1)


def test_the_client_sees_success_wrong_answer_compile_error_and_time_limit(api):
    need(shutil.which("g++"), "g++")
    results = [
        run(api, C_SUM, "cpp", stdin="1 2"),
        run(api, "assert 1 + 2 == 4"),
        run(api, "int main( {", "cpp"),
        run(api, "print('so far', flush=True)\n" + SLEEP, run_timeout=0.5),
    ]

    assert [summary_run_code_result(result, WORDS) for result in results] == ["ok", "run", "compile", "time"]
    assert [result.status for result in results] == ["Success", "Failed", "Failed", "Failed"]
    assert (results[0].run_result.stdout, results[3].run_result.stdout) == ("3\n", "so far\n")
    assert results[2].run_result is None


def test_the_client_runs_a_batch_at_once(api):
    with ThreadPoolExecutor(16) as threads:
        results = threads.map(lambda n: run(api, SUM, stdin=f"{n} 1"), range(32))

        assert [result.run_result.stdout for result in results] == [f"{n + 1}\n" for n in range(32)]


def test_files_go_in_and_come_out_but_never_through_a_link(local, tmp_path):
    canary = tmp_path / "canary"
    canary.write_text("secret")
    code = f"import os; open('out', 'w').write(open('d/in').read() * 2); os.symlink({str(canary)!r}, 'link')"
    wanted = ["./out", "link", "missing", str(canary), "../up"]

    result = run(local, code, files={"d/in": base64.b64encode(b"ab").decode()}, fetch_files=wanted)

    assert (result.status, result.files) == ("Success", {"./out": base64.b64encode(b"abab").decode()})


def test_verl_gets_strings_a_memory_limit_and_504_for_overload(local):
    def post(code, **fields):
        request = {"code": code, "language": "python", "stdin": None, "memory_limit_MB": 1024, "files": {}}
        return local.post("/run_code", json=request | fields)

    assert local.get("/v1/ping").json() == "pong"
    assert [post("").json()["run_result"][stream] for stream in ("stdout", "stderr")] == ["", ""]
    assert post("x = b'x' * 10**8", memory_limit_MB=32).json()["status"] == "Failed"
    assert post("", language="lean").json()["detail"][0]["loc"] == ["body", "language"]
    assert post(None).json()["detail"][0]["loc"] == ["body", "code"]
    ids = [local.start(SLEEP) for _ in range(QUEUE)]
    assert post("").status_code == 504
    for id in reversed(ids):
        local.delete(f"/v1/runs/{id}")


def test_pytest_runs_the_tests_in_the_code_beside_the_callers_files(local):
    def post(code, **fields):
        request = {"code": code, "language": "pytest", "run_timeout": 60, "fetch_files": ["report.xml"]}
        files = {"main.py": "def double(n): return 2 * n", "pytest.ini": QUICK}
        files = {path: base64.b64encode(text.encode()).decode() for path, text in files.items()}
        return local.post("/run_code", json=request | {"files": files} | fields).json()

    code = """from main import double
def test_right(tmp_path, capfd): assert double(2) == 4
def test_wrong(): assert double(2) == 5"""

    both, chosen = post(code), post(code, args=["-k", "right", "--junitxml=report.xml"])

    assert (both["status"], both["run_result"]["return_code"]) == ("Failed", 1)
    assert "1 failed, 1 passed" in both["run_result"]["stdout"]
    assert chosen["status"] == "Success"
    assert b'tests="1"' in base64.b64decode(chosen["files"]["report.xml"])
    assert post("no_tests = True")["status"] == "Failed"


def test_a_missing_pytest_is_our_fault_and_not_the_programs(local):
    hidden = {"pytest.py": base64.b64encode(b"raise ImportError").decode()}

    answer = local.post("/run_code", json={"code": "", "language": "pytest", "files": hidden}).json()

    assert (answer["status"], "--python" in answer["message"]) == ("SandboxError", True)


def notebook(api, *cells, **fields):
    endpoint = api.url.replace("//", f"//trainer:{api.token}@")
    return run_jupyter(RunJupyterRequest(cells=cells, **fields), endpoint, max_attempts=1)


def test_a_notebook_keeps_its_state_from_cell_to_cell_and_past_an_error(api):
    cells = [
        "a = int(open('d/in').read())",
        "a",
        "import sys; print(a); print('oh', file=sys.stderr)",
        "raise RuntimeError('wrong')",
        "class P:\n def _repr_png_(s): return b'png'\n def __repr__(s): return 'P'\nP()",
        "with open('out', 'w') as file: file.write(str(a + 1))",
    ]

    result = notebook(api, *cells, files={"d/in": "MTIz"}, fetch_files=["out", "missing", "/etc/passwd"])

    assert (result.status, result.driver.return_code, result.files) == ("Success", 0, {"out": "MTI0"})
    shown = [[], [{"text/plain": "123"}], [], [], [{"text/plain": "P", "image/png": "cG5n"}], []]
    assert [cell.display for cell in result.cells] == shown
    assert (result.cells[2].stdout, result.cells[2].stderr) == ("123\n", "oh\n")
    assert [(error["ename"], error["evalue"]) for error in result.cells[3].error] == [
        ("RuntimeError", "wrong")
    ]
    assert notebook(api, "a").cells[0].error[0]["ename"] == "NameError"
    assert api.get("/v1/sandboxes").json()["sandboxes"] == []


def test_a_notebook_that_runs_out_of_time_or_dies_has_failed(local):
    nap = "import time; time.sleep(0.3)"
    results = [
        notebook(local, *[nap] * 9, total_timeout=1),
        notebook(local, SLEEP, cell_timeout=0.2),
        notebook(local, "import os; os._exit(0)", "1"),
    ]

    assert [result.status for result in results] == ["Failed"] * 3
    assert [result.driver.status for result in results] == ["TimeLimitExceeded"] * 2 + ["Finished"]


def test_more_notebooks_than_the_quota_wait_their_turn(local):
    with ThreadPoolExecutor(3 * SANDBOXES) as threads:
        results = threads.map(lambda n: notebook(local, str(n)), range(3 * SANDBOXES))

        assert [int(result.cells[0].display[0]["text/plain"]) for result in results] == [
            *range(3 * SANDBOXES)
        ]


def test_a_failing_assert_in_java_does_not_pass(api):
    need(shutil.which("javac"), "javac")
    source = "public class Main { public static void main(String[] words) { assert 1 + 2 == 4; } }"

    result = run(api, source, "java", compile_timeout=120, run_timeout=60)

    assert (result.status, "AssertionError" in result.run_result.stderr) == ("Failed", True)
