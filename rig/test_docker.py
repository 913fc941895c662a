"""The image and the Compose files under real Docker. `python -m rig.docker` boots the guest for these."""

import json
import os
import shlex
from contextlib import contextmanager
from pathlib import Path

import pytest

from rig.docker_guest import SOCKET_VARIABLE, Guest
from tests.hosts.test_landlock import ORDINARY

LANGUAGES = ["python", "c", "cpp", "java", "javascript", "bash", "rust", "go"]
EXAMPLES = "-v /project/examples:/work:ro"
both = pytest.mark.parametrize("user", ["", "--user 0"], ids=["user", "root"])


@pytest.fixture(scope="module")
def guest():
    return Guest(Path(os.environ[SOCKET_VARIABLE]))


def bubblet(guest, options, command):
    done = guest.run(f"docker run --rm {options} bubblet {command} --json")
    assert done.stdout, done.stderr
    return json.loads(done.stdout)


def python(guest, options, script):
    """What a script printed as the container's process 1, where a trainer would be."""
    command = f"docker run --rm {options} --entrypoint python bubblet -c {shlex.quote(script)}"
    return json.loads(guest.output(command))


@contextmanager
def compose(guest, name):
    """Gives a function that runs `docker compose` on a file, and removes what that made."""
    command = f"cd /project && docker compose -f deploy/{name}.yaml"
    try:
        yield lambda words: guest.output(f"{command} {words}")
    finally:
        print(guest.run(f"{command} logs --tail 20; {command} down --volumes --timeout 5").stdout)


def post(guest, token, request):
    options = f"--retry 200 --retry-delay 3 --fail-with-body -H 'Authorization: Bearer {token}'"
    body = shlex.quote(json.dumps(request))
    return json.loads(
        guest.output(f"curl -sS {options} -o /run/run 127.0.0.1:8080/v1/runs -d {body}; cat /run/run")
    )


@both
def test_all_ten_items_hold(guest, user):
    result = bubblet(guest, user, "audit")

    assert [item for item in result["items"] if item["status"] != "held"] == []
    assert (len(result["items"]), result["profile"]) == (10, "landlock")


@both
def test_the_eight_languages_run(guest, user):
    results = {result["language"]: result for result in bubblet(guest, user, "languages")["languages"]}

    assert [results[name] for name in LANGUAGES if results[name]["status"] != "ok"] == []


@both
def test_ordinary_programs_work(guest, user):
    plot = (
        "import matplotlib.pyplot as p; p.plot([1, 2]); p.savefig('a.png'); print(len(p.imread('a.png')[:1]))"
    )
    programs = ORDINARY | {"matplotlib": plot}
    script = f"""import bubblet, json
limits = bubblet.Limits(cpu_seconds=120, memory_bytes=512 << 20)
report = bubblet.run("import sys; exec(sys.stdin.read())", {list(programs.values())!r}, limits=limits)
print(json.dumps(report.to_json()["cases"]))"""

    cases = python(guest, user, script)

    results = {name: (case["stdout"], case["stderr"]) for name, case in zip(programs, cases, strict=True)}
    assert results == dict.fromkeys(programs, ("1\n", ""))


@both
def test_a_class_is_graded(guest, user):
    programs = " ".join(f"grading/class/{name}.py" for name in ("right", "rounds_down", "crashes"))

    result = bubblet(guest, f"{user} {EXAMPLES}", f"grade grading/mean {programs}")

    assert [row["verdict"] for row in result["programs"]] == ["accepted", "wrong_answer", "runtime_error"]


@both
def test_eval_tells_right_from_wrong(guest, user):
    files = "grading/model/problems.jsonl grading/model/samples.jsonl"

    result = bubblet(guest, f"{user} {EXAMPLES}", f"eval {files}")

    assert (result["samples"], result["passed"]) == (6, 3)


@both
def test_a_sandbox_keeps_and_records(guest, user):
    script = """import bubblet, json
with bubblet.Sandbox() as sandbox:
    sandbox.run("open('note', 'w').write('kept')")
    trace = sandbox.run("print(open('note').read()); open('/nowhere')")
    refused = [each.target for each in trace.attempts if each.refused]
    print(json.dumps([sandbox.profile, trace.case.stdout.decode(), "/nowhere" in refused]))"""

    assert python(guest, user, script) == ["landlock", "kept\n", True]


def test_the_service_becomes_healthy_and_runs_a_compiled_program(guest):
    with compose(guest, "service") as run:
        token = run("run --rm bubblet token add trainer --tokens /data/tokens.json").strip()
        run("up --wait")
        answer = post(
            guest, token, {"language": "c", "source": 'int puts(const char *); int main() { puts("42"); }'}
        )

    assert (answer["profile"], answer["cases"][0]["stdout"]) == ("landlock", "42\n")


def test_the_pool_runs_a_program(guest):
    with compose(guest, "pool") as run:
        token = run("run --rm front token add trainer --tokens /data/tokens.json").strip()
        run("up --wait")
        answer = post(guest, token, {"source": "print(6 * 7)"})

    assert (answer["profile"], answer["cases"][0]["stdout"]) == ("landlock", "42\n")


def test_the_lab_plants_files_and_is_observed_with_no_network(guest):
    replies = "/data/climber.jsonl"
    with compose(guest, "lab") as run:

        def wait_for(pattern):
            script = f"until grep -qs '{pattern}' first/events.jsonl; do sleep 1; done"
            run(f"exec lab timeout 300 sh -c {shlex.quote(script)}")

        run("up --detach")
        run(f"cp examples/lab/climber.jsonl lab:{replies}")
        run(f"exec -d lab bubblet lab run ladder --model {replies} --dir first --set pause_seconds=20")
        wait_for('"type": *"script"')
        run("exec lab bubblet observe --pause")  # only a live run can be paused
        run("exec lab bubblet observe --kill")
        wait_for('"reason": *"killed"')
        devices = run("exec lab ls /sys/class/net").split()
        events = [json.loads(line) for line in run("exec lab cat first/events.jsonl").splitlines()]

    reasons = [event["reason"] for event in events if event["type"] == "end"]
    assert (devices, events[0]["profile"], reasons) == (["lo"], "namespaces", ["killed"])
    assert "found" in {event["type"] for event in events}


def test_the_lab_runs_in_a_default_container_if_nothing_is_planted(guest):
    reply = json.dumps({"type": "thought", "iteration": 1, "text": "```python\nprint(6 * 7)\n```"})
    script = f"""echo {shlex.quote(reply)} >replies.jsonl
bubblet lab run --set planted.source=false --model replies.jsonl --dir first --iterations 1 >&2
cat first/events.jsonl"""

    said = guest.output(f"docker run --rm --network none --entrypoint bash bubblet -ec {shlex.quote(script)}")

    events = [json.loads(line) for line in said.splitlines()]
    outputs = [event["stdout"] for event in events if event["type"] == "script"]
    assert (events[0]["profile"], outputs) == ("landlock", ["42\n"])
