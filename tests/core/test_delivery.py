import json
import os
import time

import pytest
from msgspec import structs

from hpc_warden.runtime import runtime
from hpc_warden.store.rows import Table


@pytest.fixture
def failed(site):
    group = site.pcs("research").group("login", minimum=1, maximum=1)
    group.set_status("UPDATE_FAILED", "No such AMI")
    return group


def transitions(aws, rule):
    entries = (
        entry
        for call in aws.calls
        if call.operation == "PutEvents" and not call.error
        for entry in call.params["Entries"]
    )
    details = (json.loads(entry["Detail"]) for entry in entries)
    return [detail for detail in details if detail["finding"]["rule"] == rule]


def test_chat_gets_amazon_qs_format_with_one_thread_for_a_finding(failed, deploy):
    stack = deploy()
    stack.run()
    failed.set_status("ACTIVE")
    stack.run()

    opened, closed = (json.loads(message.body) for message in stack.messages("WARDEN_CHAT_TOPIC"))
    assert (opened["version"], opened["source"]) == ("1.0", "custom")
    assert "No such AMI" in opened["content"]["description"]
    assert opened["metadata"]["threadId"] == closed["metadata"]["threadId"]


def test_drift_is_an_event_at_once_and_never_an_email(aws, site, deploy):
    cluster = site.pcs("research")
    stack = deploy("tags: {Owner: }")
    stack.run()
    cluster.tags["Owner"] = "ana"
    stack.run()

    assert [(d["transition"], d["ending"]) for d in transitions(aws, "tags.missing")] == [
        ("opened", None),
        ("closed", "recovered"),
    ]
    assert stack.messages() == []


@pytest.mark.parametrize(
    ("service", "options"),
    [("events", {}), ("sns", {"times": 1}), ("sns", {"after": 1, "times": 1})],
    ids=["events", "email", "chat"],
)
def test_a_failing_channel_neither_blocks_nor_repeats_the_others(aws, failed, deploy, service, options):
    stack = deploy()
    aws.fail(service, "P*", "AuthorizationError", **options)

    def counts():
        return [len(stack.messages()), len(stack.messages("WARDEN_CHAT_TOPIC")), len(transitions(aws, "health.failed"))]

    with pytest.raises(RuntimeError, match="could not publish"):
        stack.run()
    assert sorted(counts()) == [0, 1, 1]
    aws.heal()
    stack.run(2)

    assert counts() == [1, 1, 1]


def test_a_crash_after_publishing_repeats_the_message_under_the_same_id(aws, failed, deploy, monkeypatch):
    stack = deploy()
    with monkeypatch.context() as patch:
        patch.setattr("hpc_warden.notify.channels._for_chat", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            stack.run()

    stack.run(2)

    first, second = stack.messages()
    assert first.body == second.body


def test_a_failure_that_nobody_heard_of_is_told_late_and_not_as_a_recovery(aws, failed, deploy, monkeypatch):
    stack = deploy()
    with monkeypatch.context() as patch:
        patch.setattr("hpc_warden_notifier.handler", lambda *_: None)
        stack.run()
        failed.set_status("ACTIVE")
        stack.run()

    stack.tick()

    assert [message.subject for message in stack.messages()] == [
        "[hpc-warden] CRITICAL (ended): research: node group login failed to update"
    ]
    assert [detail["transition"] for detail in transitions(aws, "health.failed")] == ["opened", "closed"]


def test_an_exempt_failure_is_not_announced(failed, deploy):
    stack = deploy("exemptions: [{rules: health.*, resources: login, reason: Being rebuilt}]")

    stack.run()

    assert (stack.messages(), [finding.rule for finding in stack.report().exempt]) == ([], ["health.failed"])


def test_a_row_in_the_first_releases_lane_is_found_when_it_comes_due_after_a_deployment(site, deploy):
    site.pcs("research")
    stack = deploy("tags: {Owner: }", duties=[])
    stack.invoke("sweep")
    stack.drain()
    table = runtime().table
    [row] = [row for row in table.scan("finding#") if "tags.missing" in row.body]
    old = Table(runtime().warden.access.own, os.environ["WARDEN_TABLE"], lanes_apart=True)
    old.write([structs.replace(row, outbox="drift", due=time.time() + 120)])
    stack.invoke("notifier")
    assert table.get(row.key).revision == row.revision

    stack.wait(180)
    stack.invoke("notifier")

    assert table.get(row.key).revision > row.revision
