"""Pauses of a part of the estate."""

import json
import os
import shlex

import pytest

from hpc_warden_standin import ACCOUNT, events

POLICY = "tags: {Owner: }\nclusters: [{queues: {batch: [new]}}]"


@pytest.fixture
def clusters(site):
    found = {name: site.pcs(name, tags={"Owner": "lab"}) for name in ("dev-a", "dev-b", "prod")}
    for cluster in found.values():
        cluster.new = cluster.group("new")
        cluster.queue("batch", [cluster.group("old")])
    return found


@pytest.fixture
def stack(operated, clusters):
    """It knows the clusters, and has changed nothing yet."""
    stack = operated("", duties=["tags", "mappings"])
    stack.run(2)
    stack.redeploy(POLICY)
    return stack


def mended(clusters):
    return {name for name, cluster in clusters.items() if cluster.mappings["batch"] == ["new"]}


def paused(ask):
    return [pause["cluster"] for pause in ask("status").pauses]


def test_a_secret_in_the_reason_of_a_pause_an_undo_or_a_resume_is_not_kept(stack, cli):
    reason = "Rotating password=hunter2"
    stack.run(3)
    change = next(entry for entry in stack.store.history() if entry.change.duty == "mappings")

    cli("undo", change.id, "--yes", "--reason", reason)
    cli("pause", "--reason", reason)
    status = cli("status", "--format", "json").stdout
    cli("resume", "--reason", reason)
    cli("resume", "--change", change.id, "--reason", reason)
    history = cli("history", "--format", "json").stdout

    kept = {each["kind"] for each in json.loads(history)["decisions"] if each["reason"].startswith("Rotating")}
    assert kept == {"hold", "pause", "resume", "release"}
    assert "hunter2" not in status + history


def test_each_pause_holds_its_own_clusters_until_its_own_end(stack, clusters, cli, ask):
    cli("pause", "--cluster", "prod", "--reason", "deadline")
    cli("pause", "--cluster", "*-b", "--for", "1h", "--reason", "upgrade")

    stack.run(3)
    status, plan = ask("status"), json.loads(cli("plan", "--format", "json", policy=POLICY).stdout)

    assert (mended(clusters), status.pause) == ({"dev-a"}, None)
    assert [(p["cluster"], p["reason"], bool(p["until"]), ACCOUNT in p["by"]) for p in status.pauses] == [
        ("*-b", "upgrade", True, True),
        ("prod", "deadline", False, True),
    ]
    assert {(c["cluster"], c["reason"]) for c in plan["changes"]} == {
        ("dev-b", "paused: upgrade"),
        ("prod", "paused: deadline"),
    }
    stack.wait(3600)
    stack.run(3)
    assert (mended(clusters), paused(ask)) == ({"dev-a", "dev-b"}, ["prod"])


def test_the_tagger_skips_only_paused_clusters_and_reads_the_table_once(stack, clusters, site, aws, cli):
    cli("pause", "--cluster", "prod")
    stack.wait(61)
    nodes = [clusters[name].new.launch()[0] for name in ("dev-a", "prod")]
    aws.calls.clear()

    for node in nodes:
        stack.put(events.instance_state(node, "running"))

    assert sum(call.service == "dynamodb" for call in aws.calls) == 1
    assert ["Owner" in site.tags(node.id) for node in nodes] == [True, False]
    assert stack.dead_letters == []


@pytest.mark.parametrize("scope", [("--platform", "pcs"), ("--account", ACCOUNT)])
def test_a_platform_or_account_can_be_paused(stack, clusters, cli, scope):
    cli("pause", *scope)
    stack.run(3)
    assert stack.estate_writes == []
    cli("resume", *scope)
    stack.run(3)
    assert mended(clusters) == clusters.keys()


def test_a_plain_resume_leaves_the_others_and_its_advice_ends_them(stack, cli, ask):
    cli("pause")
    cli("pause", "--cluster", "dev-*")

    said = cli("resume").stdout

    assert paused(ask) == ["dev-*"]
    assert "cluster dev-*" in cli("status").stdout
    assert [check["state"] for check in ask("doctor").checks if check["check"] == "pause"] == ["problem"]
    cli(*shlex.split(said.split("`")[1])[1:])
    assert paused(ask) == []


@pytest.mark.parametrize("wider", [(), ("--cluster", "dev-*"), ("--platform", "pcs")])
def test_resuming_a_cluster_never_ends_a_wider_pause_and_says_so(stack, cli, ask, wider):
    cli("pause", *wider)
    cli("pause", "--cluster", "dev-a")

    said = cli("resume", "--cluster", "dev-a").stdout

    assert ("dev-a is still paused" in said, len(paused(ask))) == (True, 1)


def test_a_glob_ends_only_the_pauses_within_it(stack, cli, ask):
    cli("pause", "--cluster", "dev-a", "--cluster", "dev-*", "--cluster", "prod")

    cli("resume", "--cluster", "dev-?")
    assert paused(ask) == ["dev-*", "prod"]
    cli("resume", "--cluster", "d*")
    assert paused(ask) == ["prod"]


@pytest.mark.parametrize("where", [(), ("--local",)])
@pytest.mark.parametrize("command", ["pause", "resume"])
def test_a_name_that_matches_no_cluster_is_an_error(stack, cli, ask, command, where):
    result = cli(command, "--cluster", "dev-a", "--cluster", "prdo", *where)
    assert (result.exit_code, "did you mean 'prod'?" in result.stderr) == (2, True)
    assert ask("history", *where).decisions == []


def test_a_name_that_may_be_in_an_unread_listing_is_paused_all_the_same(stack, aws, cli, ask):
    aws.fail("sagemaker", "ListClusters", "AccessDeniedException")
    stack.run(2)
    assert (cli("pause", "--cluster", "train").exit_code, paused(ask)) == (3, ["train"])


def test_a_stack_of_the_first_release_would_ignore_it_so_it_is_refused(stack, site, cli, ask):
    site.client("dynamodb").update_item(
        TableName=os.environ["WARDEN_TABLE"],
        Key={"pk": {"S": "control"}, "sk": {"S": "swept"}},
        AttributeUpdates={"format": {"Value": {"N": "1"}}},
    )
    assert (cli("pause", "--cluster", "prod").exit_code, paused(ask)) == (2, [])
    assert (cli("pause").exit_code, paused(ask)) == (0, [""])


def test_the_pause_of_a_deleted_cluster_can_be_ended(stack, clusters, cli, ask):
    cli("pause", "--cluster", "prod")
    clusters["prod"].delete()
    stack.run(2)

    assert (cli("resume", "--cluster", "prod").exit_code, paused(ask)) == (0, [])
    assert [each["kind"] for each in ask("history", "--cluster", "prod").decisions] == ["resume", "pause"]


def test_a_local_pause_needs_no_credentials_and_names_the_local_user(clusters, cli, ask, monkeypatch):
    with monkeypatch.context() as bare:
        bare.setattr("botocore.session.Session.get_credentials", lambda _: None)
        bare.setenv("LOGNAME", "ana")
        result = cli("pause", "--local", "--cluster", "prod")
        (decision,) = ask("history", "--local", "--cluster", "prod").decisions

    assert (result.exit_code, "not checked" in result.stderr, decision["by"]) == (0, True, "local user ana")
    cli("apply", "--yes", policy=POLICY)
    assert mended(clusters) == {"dev-a", "dev-b"}


def test_advice_names_the_same_records(cli):
    assert "`hpc-warden resume --local --journal 'my file.db'`" in cli("pause", "--journal", "my file.db").stdout
