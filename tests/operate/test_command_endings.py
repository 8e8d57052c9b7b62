"""Credentials that run out, and output that cannot be written, under every command."""

import errno
import io
import os
import resource
import subprocess
import sys
from pathlib import Path

import pytest
from botocore.credentials import Credentials
from botocore.exceptions import TokenRetrievalError

from hpc_warden_cli.main import main

POLICY = "tags: {Owner: }\nclusters: [{match: {name: research}, queues: {batch: [new]}}]"
FULL = "Error: cannot write the output: No space left on device\n"
# A change's or a finding's id takes the place of its word.
WITH_CREDENTIALS = [
    "ack FINDING",
    "apply --yes",
    "apply --yes --local",
    "doctor",
    "history",
    "init --output -",
    "pause",
    "plan",
    "resume",
    "scan",
    "status",
    "undo CHANGE --yes",
    "upgrade",
    "upgrade research",
]
WITHOUT = [
    "--help",
    "--version",
    "bundle out",
    "check config.yaml",
    "scan --help",
    "schema",
    "validate",
    "validate --format json",
]


def test_every_command_is_tried():
    # The demo's output goes the same way, and it takes too long to run again.
    assert {line.split()[0] for line in WITH_CREDENTIALS + WITHOUT} >= main.commands.keys() - {"demo"}


@pytest.fixture
def words(drifted, site, operated, cli, ask):
    """Makes an estate on which a command has work to do, and gives its words."""

    def prepare(line):
        drifted.other.set_status("CREATE_FAILED", "No such AMI")
        stack = operated(POLICY, duties=())
        queue = site.client("sqs").create_queue(QueueName="dead")["QueueUrl"]
        stack.record.outputs |= {
            f"{kind}DeadLetters": queue for kind in ("Node", "Event", "Work", "Rule", "Forwarding")
        }
        stack.run()
        Path("policy.yaml").write_text(POLICY)
        if "FINDING" in line:
            line = line.replace("FINDING", next(f["id"] for f in ask("status").findings if f["severity"] == "critical"))
        if "CHANGE" in line:
            cli("apply", "--yes", "--only", "mappings")
            line = line.replace("CHANGE", ask("history").changes[0]["id"])
        return line.split()

    return prepare


def expire(aws, code="ExpiredToken", after=0):
    aws.fail("*", "*", code, after=after, message="The security token included in the request is expired")


@pytest.mark.parametrize("line", WITH_CREDENTIALS)
def test_credentials_that_expire_after_signing_in_give_exit_3_and_the_cause(aws, cli, words, line):
    arguments = words(line)
    expire(aws, after=2)

    result = cli(*arguments)

    assert result.exit_code == 3
    assert "expired" in result.stderr.splitlines()[-1]


@pytest.mark.parametrize(
    "line", ["apply --yes --only mappings", "apply --yes --only mappings --local", "undo CHANGE --yes"]
)
@pytest.mark.parametrize("calls_left", [0, 1], ids=["before the write", "after the write"])
def test_so_do_those_that_expire_around_a_write(aws, cli, words, just_before, line, calls_left):
    arguments = words(line)
    just_before(lambda call: call.operation == "UpdateQueue", lambda: expire(aws, after=calls_left))

    result = cli(*arguments)

    assert result.exit_code == 3
    assert "expired" in result.stderr.splitlines()[-1]


@pytest.mark.parametrize("code", ["ExpiredToken", "ExpiredTokenException", "RequestExpired"])
def test_so_do_those_that_expire_at_a_call_whose_failure_is_otherwise_borne(aws, drifted, cli, code):
    drifted.old.launch()
    assert cli("scan", "--fail-on", "never").exit_code == 0
    aws.fail("pricing", "*", code)

    result = cli("scan", "--fail-on", "never")

    assert (result.exit_code, "research" in result.stdout, code in result.stderr) == (3, True, True)


@pytest.mark.parametrize(
    ("error", "cause"),
    [
        (RuntimeError("Credentials were refreshed, but the refreshed credentials are still expired."), "no newer"),
        (TokenRetrievalError(provider="sso", error_msg="Token has expired and refresh failed"), "from sso"),
    ],
)
def test_so_do_those_that_cannot_be_renewed(drifted, cli, just_before, monkeypatch, error, cause):
    def fail(_self):
        raise error

    just_before(
        lambda call: call.operation == "UpdateQueue",
        lambda: monkeypatch.setattr(Credentials, "get_frozen_credentials", fail),
    )

    result = cli("apply", "--yes", policy=drifted.policy)

    assert (result.exit_code, cause in result.stderr.splitlines()[-1]) == (3, True)


@pytest.mark.parametrize("code", ["AccessDeniedException", "EndpointConnectionError"])
def test_apply_says_why_it_could_not_confirm_a_change_and_a_later_run_confirms_it(
    aws, drifted, as_json, ask, just_before, code
):
    just_before(lambda call: call.operation == "UpdateQueue", lambda: aws.fail("pcs", "Get*", code))

    result = as_json("apply", "--yes", policy=drifted.policy)

    assert (result.code, {gap["cluster"] for gap in result.unread}) == (3, {"research"})
    assert ["no read has confirmed it" in change["reason"] for change in result.changes] == [True]
    aws.heal()
    aws.settle()
    assert as_json("apply", "--yes").code == 0
    assert [change["state"] for change in ask("history", "--local").changes] == ["applied"]


class FullDisk(io.BytesIO):
    def write(self, data):
        if data:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return super().write(data)


@pytest.mark.parametrize("line", WITH_CREDENTIALS)
def test_a_full_standard_output_ends_any_command_in_one_line(words, monkeypatch, line):
    arguments, errors = words(line), io.StringIO()
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(FullDisk()))
    monkeypatch.setattr(sys, "stderr", errors)

    with pytest.raises(SystemExit) as end:
        main(arguments)

    assert (end.value.code, errors.getvalue().endswith(FULL)) == (2, True)


@pytest.fixture
def process(tmp_path):
    """A real one, since Python flushes again as it exits. These commands make no AWS call."""
    (tmp_path / "policy.yaml").write_text(POLICY)
    (tmp_path / "config.yaml").write_text("Image: {Os: alinux2}\nHeadNode: {}\nScheduling: {Scheduler: slurm}\n")

    def run(*arguments, variables=None, stderr=subprocess.PIPE, **options):
        command = [f"{sys.prefix}/bin/hpc-warden", *arguments]
        env = os.environ | (variables or {})
        return subprocess.run(command, cwd=tmp_path, env=env, stderr=stderr, text=True, timeout=120, **options)

    return run


@pytest.fixture
def full():
    if not Path("/dev/full").exists():
        pytest.skip("this system has no /dev/full")
    with Path("/dev/full").open("w") as device:
        yield device


@pytest.mark.parametrize("line", WITHOUT)
def test_nothing_follows_that_line(process, full, line):
    result = process(*line.split(), stdout=full)
    assert (result.returncode, result.stderr) == (2, FULL)


def test_with_nowhere_to_say_so_the_exit_code_still_does(process, full):
    assert process("schema", stdout=full, stderr=full).returncode == 2


@pytest.mark.parametrize("unbuffered", ["", "1"])
def test_output_that_only_partly_fits_is_an_error(process, tmp_path, unbuffered):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

    # The limit would also cut short any bytecode that it wrote.
    variables = {"PYTHONUNBUFFERED": unbuffered, "PYTHONDONTWRITEBYTECODE": "1"}
    with (tmp_path / "schema.json").open("w") as file:
        result = process("schema", stdout=file, preexec_fn=limit, variables=variables)

    assert (result.returncode, result.stderr) == (2, "Error: cannot write the output: File too large\n")


def test_a_letter_that_the_outputs_encoding_lacks_is_escaped(process, tmp_path):
    (tmp_path / "config.yaml").rename(tmp_path / "Łódź.yaml")
    result = process("check", "Łódź.yaml", stdout=subprocess.PIPE, variables={"PYTHONIOENCODING": "ascii"})
    assert ("Traceback" in result.stderr, "\\u0141\\xf3d\\u017a" in result.stdout) == (False, True)
