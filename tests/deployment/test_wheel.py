"""The wheel, installed away from the checkout, on the oldest Python that it supports if this machine has one."""

import json
import re
import shlex
import shutil
import subprocess
import sys

import pytest

import hpc_warden_standin as standin
from hpc_warden import VERSION
from hpc_warden_standin import events
from tests.deployment.stack import Deployment, Inbox
from tests.deployment.toolchain import SAM, build_environment, environment, eventually, ministack, run
from tests.template.cloudformation import ROOT

pytestmark = pytest.mark.xdist_group("wheel")

UV = ROOT / ".tools/uv/bin/uv"
ROUTED = "BATCH CLOUDFORMATION CLOUDWATCH_LOGS EC2 ECS EFS FSX IAM PCS SAGEMAKER SECRETS_MANAGER"
CONFIG = """\
Image: {Os: alinux2023}
HeadNode: {InstanceType: c7i.large}
Scheduling:
  Scheduler: slurm
  SlurmQueues: [{Name: gpu, ComputeResources: [{Name: a10, InstanceType: g5.xlarge, MaxCount: 64}]}]
"""


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """Installs the wheel with these extras, and returns its command."""
    folder, env = tmp_path_factory.mktemp("wheel"), environment(UV_PYTHON_DOWNLOADS="never")
    oldest = subprocess.run([UV, "python", "find", "--system", "3.11"], env=env, capture_output=True, text=True)
    python = oldest.stdout.strip() or sys.executable
    run(UV, "build", "--wheel", "--python", python, "--out-dir", folder, env=env)
    (wheel,) = folder.glob("*.whl")

    def install(extras=""):
        venv = tmp_path_factory.mktemp("venv")
        run(UV, "venv", "--python", python, venv, env=env)
        pinned = "--constraints", ROOT / "requirements/dev.txt"
        run(UV, "pip", "install", "--compile-bytecode", "--python", venv, *pinned, f"{wheel}{extras}", env=env)
        return venv / "bin/hpc-warden"

    return install


def test_its_extra_gives_a_working_demo(installed, tmp_path):
    assert "3.16.1" in run(installed("[demo]"), "demo", env=environment(), cwd=tmp_path)
    assert list(tmp_path.glob("*.html"))


def test_a_site_goes_from_init_to_an_acknowledged_failure_without_the_checkout(installed, tmp_path):
    command, home = installed(), tmp_path / "our site"
    shutil.copytree(ROOT / "examples/site/rules", home / "rules")
    (home / "cluster.yaml").write_text(CONFIG)
    with standin.served() as aws, ministack(tmp_path, dict.fromkeys(ROUTED.split(), aws.url)) as cloud:

        def on_the_estate(*arguments, status=0):
            return run(command, *arguments, env=environment(aws.url), cwd=home, status=status)

        def on_the_stack(*arguments, status=0):
            return run(command, *arguments, env=cloud.environment, cwd=home, status=status)

        cluster = aws.site().pcs("research", tags={"Owner": "ml"}, slurm="25.05")
        group = cluster.group("gpu", instance_type="p5.48xlarge", maximum=64)
        cluster.queue("batch", [group])
        topic = cloud.client("sns").create_topic(Name="ml")["TopicArn"]
        team = Inbox(cloud, "ml", topic)

        on_the_estate("init")
        with (home / "policy.yaml").open("a") as policy:
            policy.write(f"notifications:\n  routes:\n    - {{match: {{owner: ml}}, to: ['{topic}']}}\n")
        assert "site.gpu-limit" in on_the_estate("check", "cluster.yaml", "--rules", "rules", status=1)
        assert "site.gpu-limit" in on_the_estate("scan", "--rules", "rules", status=1)
        assert "update-cluster" in on_the_estate("upgrade", "research", "--to", "25.11")

        on_the_estate("bundle", "build", "--rules", "rules")
        run(SAM, "build", env=build_environment(), cwd=home / "build")
        run(SAM, "deploy", "--no-confirm-changeset", env=cloud.environment, cwd=home / "build")
        stack = Deployment(cloud, None, [])
        group.set_status("UPDATE_FAILED", "No such AMI")
        stack.put(events.pcs_call(group, "UpdateComputeNodeGroup"))
        stack.invoke("sweep"), stack.drain()
        eventually(lambda: team.messages("No such AMI"), "the routed failure")

        (message,) = team.messages("No such AMI")
        on_the_stack(*shlex.split(re.search("`hpc-warden (ack [^`]+)`", message["Message"])[1]))
        status = json.loads(on_the_stack("status", "--rules", "rules", "--format", "json", "--fail-on", "never"))

    by_rule = {finding["rule"]: finding for finding in status["findings"]}
    assert (status["version"], status["differs"], status["local"]["site_rules"]) == (VERSION, [], status["site_rules"])
    assert by_rule["site.gpu-limit"]["resource"] == "gpu"
    assert by_rule["health.failed"]["ack"] is not None
