"""The Dockerfile, the Compose files and the pod fit today's commands. `python -m rig.docker` runs them."""

import errno
import json
import re
import shlex

import click
import pytest
import yaml

from bubblet.cli import main
from tests.conftest import ROOT
from tests.hosts import simulate

DEPLOY = ROOT / "deploy"
DOCKERFILE = (ROOT / "Dockerfile").read_text()
POD = next(yaml.safe_load_all((DEPLOY / "kubernetes.yaml").read_text()))["spec"]["template"]["spec"]
SERVICES = {
    f"{file}/{name}": service
    for file in ("service", "pool", "lab")
    for name, service in yaml.safe_load((DEPLOY / f"{file}.yaml").read_text())["services"].items()
}


def instruction(name):
    return re.findall(rf"^{name} (.*)", DOCKERFILE, re.MULTILINE)[-1]


@pytest.mark.parametrize(
    "words",
    [
        json.loads(instruction("CMD")),
        POD["containers"][0]["args"],
        shlex.split(SERVICES["pool/front"]["command"]),
        shlex.split(SERVICES["pool/worker"]["command"]),
    ],
    ids=["image", "pod", "front end", "worker"],
)
def test_each_command_is_one_that_bubblet_takes(words):
    name, *options = words

    given = main.get_command(click.Context(main), name).make_context(name, options).params

    assert given["tokens_file" if name == "serve" else "pool_credentials"]


def test_the_build_is_sent_exactly_what_it_copies():
    copied = {path for line in re.findall(r"^COPY (.*) \S+$", DOCKERFILE, re.M) for path in line.split()}

    assert copied == set(re.findall(r"^!(.*)", (ROOT / ".dockerignore").read_text(), re.M))
    assert all((ROOT / path).exists() for path in copied)


def test_no_container_gets_a_privilege_back_and_only_the_lab_has_other_security_options():
    common = yaml.safe_load((DEPLOY / "common.yaml").read_text())["services"]["bubblet"]

    assert (common["cap_drop"], common["read_only"]) == (["ALL"], True)
    for name, service in SERVICES.items():
        assert service["extends"] == {"file": "common.yaml", "service": "bubblet"}
        assert not service.keys() & {"privileged", "cap_add", "user", "pid", "ipc", "devices", "read_only"}
        assert ("security_opt" in service) == (name == "lab/lab")
    assert SERVICES["lab/lab"]["network_mode"] == "none"


def test_the_pod_meets_the_restricted_standard():
    """The pod sets nothing that the standard limits, apart from what is compared here."""
    (container,) = POD["containers"]
    user, group = map(int, instruction("USER").split(":"))
    harmless = {"enableServiceLinks", "terminationGracePeriodSeconds", "nodeSelector"}

    assert POD.keys() - harmless == {
        "automountServiceAccountToken",
        "securityContext",
        "containers",
        "volumes",
    }
    assert user != 0
    assert POD["securityContext"] == {
        "runAsNonRoot": True,
        "runAsUser": user,
        "runAsGroup": group,
        "fsGroup": group,
        "fsGroupChangePolicy": "OnRootMismatch",
        "seccompProfile": {"type": "RuntimeDefault"},
    }
    assert container["securityContext"] == {
        "allowPrivilegeEscalation": False,
        "readOnlyRootFilesystem": True,
        "capabilities": {"drop": ["ALL"]},
    }
    assert {key for volume in POD["volumes"] for key in volume} == {"name", "secret", "emptyDir"}
    assert not re.search(r"'host(Port)?':", str(container))


def test_the_labs_filter_gives_back_only_what_planting_a_file_takes(hosts):
    refused = json.loads((DEPLOY / "lab-seccomp.json").read_text())["syscalls"][0]["names"]
    script = f"""import bubblet, json, pyseccomp
rules = pyseccomp.SyscallFilter(pyseccomp.ALLOW)
for name in {refused!r}:
    rules.add_rule(pyseccomp.ERRNO({errno.EPERM}), name)
rules.load()
with bubblet.Sandbox(files={{"/opt/lab/note": "planted"}}) as sandbox:
    print(json.dumps(sandbox.run("print(open('/opt/lab/note').read())").case.stdout.decode()))"""
    namespaces = {"clone3", "setns", "sethostname", "unshare"}
    mounts = {"mount", "mount_setattr", "pivot_root", "umount2"}

    assert simulate.DOCKER.keys() - refused == namespaces | mounts
    assert hosts.json("cluster", script) == "planted\n"
