"""What a report went by, what a stack runs, and how a cluster stood over time."""

import json
import os
from pathlib import Path

import pytest

from hpc_warden import VERSION
from hpc_warden.store import outline

POLICY = "tags: {Owner: }\n"
RULES = Path(__file__).parents[2] / "examples/site/rules"


def compliant(site, name):
    cluster = site.pcs(name, tags={"Owner": "lab"})
    for log in ("PCS_SCALING_LOGS", "PCS_JOBCOMP_LOGS"):
        cluster.deliver_logs(log)
    return cluster


def words(result):
    return " ".join(result.stdout.split())


def test_the_json_says_what_it_went_by_and_how_every_cluster_stands(aws, site, as_json):
    compliant(site, "fine"), site.pcs("drifted").group("cpu"), site.hyperpod("hidden")
    site.pcs("failed").set_status("CREATE_FAILED")
    aws.fail("sagemaker", "DescribeCluster", "AccessDeniedException")

    result = as_json("scan", policy="clusters: [{match: {name: drifted}, queues: {batch: [cpu]}}]")

    assert (result.generated_at[:15], result.version, len(result.policy)) == ("2027-01-04T12:0", VERSION, 16)
    assert [(each["cluster"], each["standing"]) for each in result.clusters] == [
        ("failed", "critical"),
        ("hidden", "unread"),
        ("drifted", "warning"),
        ("fine", "compliant"),
    ]


def test_the_digest_follows_what_a_policy_says_and_not_how_it_is_written_or_narrowed(site, as_json):
    def digest(text, *options):
        return as_json("plan", *options, policy=text).policy

    same = "# Ours.\r\nversion: 1\r\ntags:\r\n  Owner: {required: true}\r\n"
    assert digest(POLICY) == digest(same) == digest(POLICY, "--region", "eu-west-1")
    assert digest(POLICY) != digest("tags: {Owner: {required: false}}")


def test_a_narrowed_report_says_so(site, cli, as_json):
    site.pcs("research")

    assert (as_json("scan").scope, as_json("scan", "--cluster", "res*").scope) == (None, "--cluster 'res*'")
    assert "only --platform pcs" in cli("scan", "--platform", "pcs", "--format", "html").stdout


def test_the_daily_report_and_status_have_the_digest_that_a_scan_has(site, operated, as_json):
    stack = operated(POLICY, rules=RULES)
    stack.run(), stack.invoke("compliance")

    stored = site.client("s3").get_object(Bucket=os.environ["WARDEN_BUCKET"], Key="reports/2027-01-04/report.json")
    reports = [
        json.load(stored["Body"]),
        vars(as_json("status")),
        vars(as_json("scan", "--rules", RULES, policy=POLICY)),
    ]

    ((version, policy, rules),) = {(each["version"], each["policy"], each["site_rules"]) for each in reports}
    assert (version, len(policy), len(rules)) == (VERSION, 16, 16)


def test_status_says_when_the_local_policy_rules_or_version_differ(operated, cli, as_json, monkeypatch):
    stack = operated(POLICY)
    stack.run()

    same, edited = cli("status", policy=POLICY), cli("status", policy="tags: {Project: }")
    with_rules = as_json("status", "--rules", RULES, policy=POLICY)
    monkeypatch.setattr("hpc_warden_cli.deployed_setup.VERSION", "9.0.0")

    assert f"version {VERSION}, policy {with_rules.policy} The same version and policy as here" in words(same)
    assert "is not the deployed policy" in words(edited)
    assert (edited.exit_code, with_rules.differs, as_json("status").differs) == (0, ["site_rules"], ["version"])


def test_a_new_policy_shows_a_minute_after_it_is_deployed(operated, as_json):
    stack = operated("version: 1")
    stack.run(), stack.redeploy(POLICY)
    before = as_json("status", policy=POLICY).differs

    stack.tick()

    assert (before, as_json("status").differs) == (["policy"], [])


def test_a_broken_local_policy_does_not_hide_the_status(operated, cli):
    operated(POLICY).run()

    result = cli("status", policy="tags: {Owner: {overwite: true}}")

    assert (result.exit_code, "unknown key 'overwite'" in words(result)) == (0, True)


def test_a_stack_that_has_not_said_what_it_runs_is_not_called_the_same(operated, cli, as_json):
    stack = operated(POLICY)
    stack.run(), stack.store.set("outline", None)

    result = as_json("status", policy=POLICY)

    assert (result.version, result.policy, result.differs) == (None, None, None)
    assert "an unknown version and policy" in words(cli("status"))


@pytest.fixture
def watched(site, operated):
    clusters = [compliant(site, name) for name in ("steady", "shaky")]
    stack = operated("version: 1", duties=[])
    stack.run(3)
    stack.shaky = clusters[1]
    return stack


def verdicts(result):
    return {each["cluster"]: (each["compliant"], len(each["unwatched"])) for each in result.period["clusters"]}


def test_a_cluster_that_is_fine_now_was_not_compliant_throughout(watched, ask, cli):
    for status in ("UPDATE_FAILED", "ACTIVE", "ACTIVE"):
        watched.shaky.set_status(status)
        watched.run()

    assert verdicts(ask("status", "--since", "20m")) == {"shaky": (False, 0), "steady": (True, 0)}
    assert verdicts(ask("status", "--since", "2m")) == {"shaky": (True, 0), "steady": (True, 0)}
    assert "Not compliant throughout: 1 finding, of health.failed" in words(cli("status", "--since", "20m"))


def test_the_time_before_a_cluster_was_watched_is_not_compliant(watched, ask, cli):
    assert verdicts(ask("status", "--since", "90d", "--cluster", "steady")) == {"steady": (None, 1)}
    assert "No record of 2026-10-06 12:15 UTC to 2027-01-04 12:05 UTC" in words(cli("status", "--since", "90d"))


@pytest.mark.parametrize(("minutes", "verdict"), [(19, (True, 0)), (21, (None, 1))])
def test_nor_is_a_time_when_the_stack_did_not_run(watched, ask, minutes, verdict):
    watched.tick(minutes)
    watched.run()

    assert verdicts(ask("status", "--since", "30m"))["steady"] == verdict


def test_nor_is_a_time_when_it_could_not_be_read(aws, watched, ask):
    aws.fail("pcs", "ListQueues", "AccessDeniedException")
    watched.run(4), aws.heal(), watched.run()

    assert verdicts(ask("status", "--since", "30m"))["steady"] == (None, 0)


def test_each_policy_that_was_in_force_is_listed_once(watched, ask):
    for text in ("version: 1", POLICY, POLICY, "version: 1"):
        watched.redeploy(text)
        watched.run()

    first, second, third = (each.setup.policy for each in outline.deployments(watched.store))

    assert first == third != second
    assert [each["policy"] for each in ask("status", "--since", "7m").period["deployments"]] == [second, third]


def test_an_exemption_that_is_added_later_does_not_excuse_the_time_before_it(watched, ask):
    watched.shaky.set_status("UPDATE_FAILED")
    watched.run(2)
    watched.redeploy("exemptions: [{reason: Known}]")
    watched.run(2)

    assert [verdicts(ask("status", "--since", since))["shaky"] for since in ("20m", "3m")] == [(False, 0), (True, 0)]


def test_the_time_when_a_log_was_off_stays_unverified_once_it_is_on(site, operated, ask):
    cluster, stack = site.pcs("research"), operated(duties=[])
    stack.run(3)
    for log in ("PCS_SCALING_LOGS", "PCS_JOBCOMP_LOGS"):
        cluster.deliver_logs(log)
    stack.run(2)

    assert [verdicts(ask("status", "--since", since))["research"] for since in ("15m", "3m")] == [(None, 0), (True, 0)]


def test_a_stack_that_has_stopped_leaves_a_gap_until_now(watched, ask):
    watched.wait(3600)

    assert verdicts(ask("status", "--since", "65m"))["steady"] == (None, 1)
