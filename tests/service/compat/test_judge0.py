"""Judge0's routes, through its own Python client and as other callers use them."""

import base64
import io
import shutil
import zipfile

import judge0
import pytest
from judge0 import Status

from tests.conftest import need
from tests.service.conftest import QUEUE
from tests.service.programs import C_SUM, SLEEP, SUM


@pytest.fixture
def client(api):
    return judge0.Client(api.url, headers={"X-Auth-Token": api.token})  # without one, it calls the vendor


def submit(api, source, query="", **fields):
    return api.post(
        f"/submissions?wait=true{query}", json={"source_code": source, "language_id": 71, **fields}
    )


def zipped(files):
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as opened:
        for name, content in files.items():
            opened.writestr(name, content)
    return base64.b64encode(archive.getvalue()).decode()


def test_the_client_sees_success_wrong_answer_compile_error_and_time_limit(client):
    need(shutil.which("g++"), "g++")

    def run(source, language, **options):
        return judge0.run(client=client, source_code=source, language=language, **options)

    right = run(C_SUM, judge0.C, stdin="1 2\n", expected_output="3 \n\n")
    broken = run("int main( {", judge0.CPP)

    assert (right.status, right.stdout, right.exit_code) == (Status.ACCEPTED, "3\n", 0)
    assert right.memory > 0
    assert (broken.status, broken.stdout, broken.time) == (Status.COMPILATION_ERROR, None, None)
    assert "error" in broken.compile_output
    assert run(SUM, judge0.PYTHON, stdin="1 2\n", expected_output="4\n").status == Status.WRONG_ANSWER
    assert run("while True: pass", judge0.PYTHON, cpu_time_limit=0.1).status == Status.TIME_LIMIT_EXCEEDED


def test_the_client_runs_batches(client):
    cases = [(f"{n} 1", str(n + 1 + (n == 7))) for n in range(21)]  # a chunk of 20, and a single one

    results = judge0.run(client=client, source_code=SUM, language=judge0.PYTHON, test_cases=cases)

    assert [r.status for r in results] == [
        Status.WRONG_ANSWER if n == 7 else Status.ACCEPTED for n in range(21)
    ]


@pytest.mark.parametrize(
    ("source", "fields", "expected"),
    [
        ("pass", {}, {"status_id": 3, "stdout": None, "message": None, "cpu_time_limit": "5.0"}),
        ("print('A')", {"expected_output": "a"}, {"status_id": 4}),
        ("exit(3)", {}, {"status_id": 11, "exit_code": 3, "message": "Exited with error status 3"}),
        ("import os; os.abort()", {}, {"status_id": 10, "exit_signal": 6}),
        ("x = b'x' * 10**8", {"memory_limit": 32000.0}, {"status_id": 11, "exit_code": 137}),
        ("print('x' * 5000)", {"max_file_size": "1"}, {"status_id": 8}),
        (
            "import sys; print(sys.argv[1:])",
            {"command_line_arguments": "a 'b c'"},
            {"stdout": "['a', 'b c']\n"},
        ),
        ("print('x' * 5000, sum(range(10**6)))", {"cpu_time_limit": 0, "max_file_size": 0}, {"status_id": 3}),
        ("exit('no')", {"redirect_stderr_to_stdout": True}, {"stdout": "no\n", "stderr": None}),
        ("print(1)", {"number_of_runs": 3, "stdin": None, "unknown": 1}, {"stdout": "1\n"}),
        ("print(open('a/b').read())", {"additional_files": zipped({"a/b": "in"})}, {"stdout": "in\n"}),
    ],
)
def test_each_ending_is_told_as_judge0_tells_it(local, source, fields, expected):
    answer = submit(local, source, "&fields=*", **fields).json()

    assert {name: answer[name] for name in expected} == expected


@pytest.mark.parametrize(
    "fields",
    [
        {"enable_network": True},
        {"callback_url": "http://127.0.0.1:1/"},
        {"compiler_options": "-O3"},
        {"language_id": 89},
        {"source_code": ""},
        {"memory_limit": 1},
        {"command_line_arguments": "'"},
        {"additional_files": "bm90IGEgemlw"},
        {"additional_files": zipped({"../up": ""})},
        {"additional_files": zipped({"large": bytes(11 << 20)})},
    ],
    ids=lambda fields: next(iter(fields)),
)
def test_what_is_refused_is_refused_by_name(local, fields):
    answer = submit(local, "pass", **fields)

    assert (answer.status_code, list(answer.json())) == (422, list(fields))


def test_forms_base64_and_output_that_is_not_text(local):
    source = "import os; os.write(1, b'\\xff' * 50)"
    answer = local.post("/submissions/?wait=true", data={"source_code": source, "language_id": "71"})
    path = f"/submissions/{answer.json()['token']}"

    assert (answer.status_code, set(answer.json())) == (201, {"token", "error"})
    assert local.get(path).status_code == 400
    assert local.get(f"{path}?base64_encoded=true&fields=stdout").json() == {
        "stdout": "/" * 60 + "\n//////8=\n"
    }
    assert local.get(f"{path}?fields=nothing").status_code == 400
    assert [local.delete(path).status_code, local.get(path).status_code] == [200, 404]


def test_a_batch_answers_item_by_item_and_is_dropped_whole_if_the_queue_fills(local):
    def batch(*items):
        return local.post("/submissions/batch", json={"submissions": items})

    good = {"source_code": SLEEP, "language_id": 71}
    mixed = batch(good, {"language_id": 71}, *[good] * 18)

    assert (mixed.status_code, mixed.json()[1]) == (201, {"source_code": ["can't be blank"]})
    assert [batch().status_code, batch(*[good] * 21).status_code, batch({}).status_code] == [400, 400, 422]
    full = batch(*[good] * (QUEUE - 18))
    assert (full.status_code, full.json()["error"]) == (503, "queue is full")
    runs = local.get("/v1/runs").json()["runs"]
    assert len(runs) == 19
    for run in reversed(runs):
        local.delete(f"/v1/runs/{run['id']}")


def test_the_information_routes_answer(local):
    assert len(local.get("/config_info").json()) == 39
    assert len(local.get("/statuses").json()) == 14
    assert local.get("/languages/71").json()["source_file"] == "script.py"
    assert local.get("/workers").json()[0]["available"] == 2
    assert [local.post("/authenticate").status_code, local.get("/submissions").status_code] == [200, 403]


# C++17 removed dynamic exception specifications, and C++20 made `concept` a keyword.
OLD_CPP = "void f() throw(int) {} int main() { int concept = 0; return concept; }"
OVERFLOW = 'fn main() { let async = 254 + std::env::args().count() as u8; print!("{}", async + 1); }'


@pytest.mark.parametrize(
    ("id", "source", "status"),
    [(54, OLD_CPP, 3), (105, OLD_CPP, 6), (105, OLD_CPP.partition("}")[2], 3), (73, OVERFLOW, 11)],
)
def test_an_id_accepts_the_programs_that_judge0s_compiler_does(local, id, source, status):
    need(shutil.which("rustc" if source == OVERFLOW else "g++"), "its compiler")
    assert submit(local, source, language_id=id).json()["status"]["id"] == status
