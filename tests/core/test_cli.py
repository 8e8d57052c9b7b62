import json
import os
import re
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path
from threading import Event

import pytest

from hpc_warden.engine import execute

POLICY = "tags: {Owner: }\nclusters: [{queues: {batch: [c6i, c7i], debug: [c6i]}}]"


@pytest.fixture
def cluster(site):
    cluster = site.pcs("research", tags={"Owner": "ana"})
    c6i = cluster.group("c6i")
    cluster.group("c7i")
    cluster.batch, cluster.nodes = cluster.queue("batch", [c6i]), c6i.launch(2)
    return cluster


@pytest.mark.parametrize("command", ["scan", "plan"])
def test_scan_and_plan_write_nothing_anywhere(aws, cluster, cli, tmp_path, command):
    result = cli(command, policy=POLICY)

    assert "batch" in result.stdout
    assert (aws.writes, [path.name for path in tmp_path.iterdir()]) == ([], ["policy.yaml"])


def test_the_json_has_the_documented_shape(cluster, as_json):
    result = as_json("scan", policy=POLICY)

    finding = {"id", "rule", "severity", "platform", "account", "region", "cluster", "resource", "summary", "remedy"}
    assert result.schema == 1
    assert all(f.keys() >= finding and f["details"].keys() >= {"nodes", "jobs"} and f["why"] for f in result.findings)
    assert all(
        c.keys() >= {"id", "duty", "cluster", "resource", "before", "after", "state", "reason"} for c in result.changes
    )


@pytest.mark.parametrize(("arguments", "code"), [((), 1), (("--fail-on", "critical"), 0), (("--fail-on", "info"), 1)])
def test_the_exit_code_follows_fail_on(cluster, cli, arguments, code):
    assert cli("scan", *arguments, policy=POLICY).exit_code == code


def test_unread_wins_over_findings_and_shows_in_the_table(aws, cluster, cli):
    aws.fail("sagemaker", "ListClusters", "AccessDeniedException")

    result = cli("scan", policy=POLICY)

    assert result.exit_code == 3
    assert "Could not be read" in result.stdout


def test_apply_waits_for_every_outcome_and_leaves_nothing_to_plan(cluster, as_json):
    result = as_json("apply", "--yes", policy=POLICY)

    assert (result.code, {change["state"] for change in result.changes}, result.rules) == (0, {"applied"}, [])
    assert cluster.mappings == {"batch": ["c6i", "c7i"], "debug": ["c6i"]}
    assert as_json("plan").changes == []


def test_only_limits_the_duties(aws, cluster, as_json):
    result = as_json("apply", "--yes", "--only", "tags", policy=POLICY)

    assert {change["duty"] for change in result.changes} == {"tags"}
    assert {call.operation for call in aws.writes} == {"TagResource", "CreateTags"}


@pytest.mark.parametrize(("answer", "code", "changed"), [("y\n", 0, True), ("n\n", 0, False), ("", 2, False)])
def test_apply_asks_first(aws, cluster, cli, answer, code, changed):
    result = cli("apply", policy=POLICY, input=answer)

    assert (result.exit_code, bool(aws.writes)) == (code, changed)
    assert "c6i -> c6i, c7i" in result.stderr


def test_apply_makes_only_what_was_shown(aws, cluster, cli, monkeypatch):
    def change_the_queue_and_agree(*_, **__):
        cluster.batch.set_groups([cluster.group("urgent")])
        return True

    monkeypatch.setattr("click.confirm", change_the_queue_and_agree)
    result = cli("apply", "--only", "mappings", policy=POLICY)

    assert cluster.mappings == {"batch": ["urgent"], "debug": ["c6i"]}
    assert "no longer calls for it" in result.stdout


@pytest.mark.parametrize("how", ["refused", "fails later", "never ends"])
def test_a_change_that_fails_gives_exit_code_1(aws, cluster, as_json, how):
    if how == "refused":
        aws.fail("pcs", "UpdateQueue", "AccessDeniedException")
    elif how == "fails later":
        cluster.batch.fail_next()
    else:
        aws.switches.transition_seconds = 10**6

    result = as_json("apply", "--yes", "--only", "mappings", "--timeout", "10", policy=POLICY)

    assert (result.code, [c["state"] for c in result.changes if c["resource"] == "batch"]) == (1, ["failed"])


def test_output_goes_to_a_file_and_a_bad_path_is_refused_before_the_scan(aws, cluster, cli, tmp_path):
    assert (cli("scan", "--output", "missing/out.json").exit_code, aws.calls) == (2, [])

    result = cli("scan", "--format", "json", "--output", "out.json", policy=POLICY)

    assert result.stdout == ""
    assert json.loads((tmp_path / "out.json").read_text())["findings"]


@pytest.mark.parametrize(
    ("arguments", "code", "words"),
    [
        (["--region", "us-east-1"], 3, "no AWS credentials"),
        ([], 2, "no AWS region"),
        (["--profile", "absent"], 2, "absent"),
        (["--policy", "absent.yaml"], 2, "absent.yaml: No such file"),
    ],
)
def test_a_missing_prerequisite_is_one_clear_line(tmp_path, arguments, code, words):
    (tmp_path / "policy.yaml").write_text("version: 1")
    environment = {
        "HOME": str(tmp_path),
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_ENDPOINT_URL": "http://127.0.0.1:9",
    }
    command = [Path(sys.executable).with_name("hpc-warden"), "scan", *arguments]

    result = subprocess.run(command, env=environment, cwd=tmp_path, capture_output=True, text=True)

    (line,) = result.stderr.splitlines()
    assert (result.returncode, words in line) == (code, True)


def test_the_demo_shows_four_platforms_fixes_messages_and_a_quiet_second_pass(tmp_path):
    command = [Path(sys.executable).with_name("hpc-warden"), "demo"]

    environment = os.environ | {"COLUMNS": "80"}

    text = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, check=True).stdout

    _, *jobs, _ = text.split("\n\n\n")
    assert [job.partition(":")[0] for job in jobs] == [
        "1. Tag",
        "2. Reconcile",
        "3. Enforce versions",
        "4. Price",
        "5. Notify",
    ]
    assert all(24 <= len(job.splitlines()) <= 40 for job in jobs)
    shown = " ".join(text.split())
    for words in ("(PCS)", "(ParallelCluster)", "(Batch)", "(HyperPod)", "3.16.1", "dying at boot", "RECOVERED"):
        assert words in shown
    assert "only observes, so it has made 0 changes" in shown
    assert "makes 0 changes and sends 0 messages" in shown
    assert "that a cluster owns: applied weather/fs-" in shown
    assert "0 writes to a file system that two clusters share" in shown
    assert re.search(r"applied materials/hpc6a: ami-\w+ -> ami-\w+ held materials/hpc7a: the roll waits", shown)
    assert "Amazon Linux 2" not in shown
    assert re.search(r"\$[\d,]+ +spend.leftover +gpu-trial", shown)
    assert re.search(r"\$[\d,]+ +\d+% +cost center 30115", shown)
    assert ("unread" in shown, "cannot read" in shown) == (False, False)
    assert "research" in (tmp_path / "hpc-warden-demo.html").read_text()


def test_a_name_that_matches_nothing_is_pointed_out(site, cluster, as_json):
    text = f"clusters: [{{match: {{name: reserach}}}}, {{match: {{name: research}}, images: {{c6: {site.image()}}}}}]"

    found = [f for f in as_json("scan", policy=text).findings if f["rule"] == "coverage.unmatched"]

    assert [("for c6," in f["summary"], f["remedy"]) for f in found] == [
        (True, "Correct the name."),
        (False, "Did you mean research?"),
    ]


def test_an_empty_scan_says_where_it_looked(cli):
    assert "No cluster in 123456789012, in eu-west-1" in cli("scan", "--region", "eu-west-1").stderr


def test_waiting_for_a_queue_does_not_read_every_node_again_and_again(aws, cluster, as_json):
    as_json("apply", "--yes", "--only", "mappings", policy="clusters: [{queues: {batch: [c7i]}}]")

    reads = [call.operation for call in aws.calls]
    assert (reads.count("DescribeInstances"), reads.count("GetQueue") > 5) == (3, True)


def test_an_interrupted_apply_starts_no_further_change(aws, cluster, cli, monkeypatch):
    stop, real = Event(), execute.send
    monkeypatch.setattr("hpc_warden_cli.apply.Event", lambda: stop)
    monkeypatch.setattr(execute, "send", lambda *arguments: (real(*arguments), stop.set())[0])

    cli("apply", "--yes", policy=POLICY)

    assert [call.operation for call in aws.writes] == ["CreateTags", "TagResource"]


def test_expired_credentials_are_one_line(cli, monkeypatch):
    monkeypatch.setenv("AWS_CREDENTIAL_EXPIRATION", "2020-01-01T00:00:00Z")

    result = cli("scan", policy="version: 1")

    assert (result.exit_code, result.stderr) == (3, "Error: cannot sign in to AWS: the AWS credentials have expired\n")


def test_a_damaged_journal_is_one_line_and_nothing_is_changed(aws, cluster, cli, tmp_path):
    cli("apply", "--yes", "--only", "tags", policy=POLICY)
    with closing(sqlite3.connect(tmp_path / "journal.db")) as database, database:
        database.execute("UPDATE rows SET body = '{'")
    writes = len(aws.writes)

    result = cli("apply", "--yes")

    assert (result.exit_code, "journal is damaged" in result.stderr, len(aws.writes)) == (3, True, writes)
