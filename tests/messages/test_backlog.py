"""What the notifier costs: when nothing is due, and when much is."""

import json
import os
import time
from collections import Counter

import pytest

from hpc_warden.notify.channels import Channels, Message
from hpc_warden.runtime import runtime
from hpc_warden.store.rows import Row, Table
from tests.stored import stored_findings

pytestmark = pytest.mark.usefixtures("large_table")


def calls_of(stack, step):
    first = len(stack.aws.calls)
    step()
    return [call.operation for call in stack.aws.calls[first:]]


def events(stack):
    sent = (call for call in stack.aws.calls if call.operation == "PutEvents" and not call.error)
    return [json.loads(entry["Detail"]) for call in sent for entry in call.params["Entries"]]


@pytest.fixture
def backlog(site, deploy, monkeypatch):
    """25 clusters lack a tag, and the notifier has done its chores and nothing since."""
    clusters = [site.hyperpod(f"pod{number}", groups={}) for number in range(25)]
    stack = deploy("tags: {Owner: }", duties=[])
    stack.invoke("notifier")
    stack.pods, stack.ids = clusters, lambda: sorted(each.finding.id for each in stored_findings(stack.store))

    def without_notifier():
        with monkeypatch.context() as patch:
            patch.setattr("hpc_warden_notifier.handler", lambda *_: None)
            stack.run()

    stack.without_notifier = without_notifier
    without_notifier()
    assert len(stack.ids()) >= 25
    return stack


def test_an_idle_run_is_one_query_that_reads_no_reminder_before_its_time(aws, site, watching):
    groups = [site.pcs(f"c{number}").group("cpu") for number in range(3)]
    stack = watching()
    for group in groups:
        group.set_status("UPDATE_FAILED", "Internal error")
    stack.run()

    assert calls_of(stack, lambda: stack.invoke("notifier")) == ["Query"]
    assert site.client("dynamodb").query(**aws.calls[-1].params)["Items"] == []
    assert len(stack.store.rows.due(time.time() + 86400)) == 3


def test_the_hourly_chores_write_nothing_when_all_is_in_order(watching):
    stack = watching()
    stack.wait(3601)

    calls = calls_of(stack, lambda: stack.invoke("notifier"))

    assert Counter(calls) == {"Query": 3, "ListSubscriptionsByTopic": 1, "GetItem": 1}


def test_failures_come_before_changes_and_drift_and_the_newest_first(deploy):
    table, now = deploy().store.rows, int(time.time())
    waiting = [("failures", -5), ("failures", -9), ("changes", 0), ("changes", -7), ("drift", 0), ("drift", -8)]
    rows = [Row(("p", f"{lane}{wait}"), "{}", outbox=lane, due=now + wait) for lane, wait in waiting]
    table.write([*rows, Row(("p", "later"), "{}", outbox="failures", due=now + 1)])

    assert table.get_many(table.due(now + 0.99)) == rows


def test_events_go_out_and_are_recorded_ten_to_a_call(backlog):
    calls = Counter(calls_of(backlog, lambda: backlog.invoke("notifier")))

    assert (calls["PutEvents"], calls["TransactWriteItems"]) == (3, 3)
    assert calls_of(backlog, lambda: backlog.invoke("notifier")) == ["Query"]
    assert sorted(each["finding"]["id"] for each in events(backlog)) == backlog.ids()


def test_each_finding_opens_before_it_closes(backlog):
    for pod in backlog.pods:
        pod.tags["Owner"] = "ana"
    backlog.without_notifier()

    backlog.invoke("notifier")

    for id_ in (each["finding"]["id"] for each in events(backlog) if each["finding"]["rule"] == "tags.missing"):
        assert [each["transition"] for each in events(backlog) if each["finding"]["id"] == id_] == ["opened", "closed"]


def test_a_row_that_a_pass_changes_meanwhile_keeps_that_change_and_repeats_no_event(backlog, just_before):
    def mend():
        for pod in backlog.pods:
            pod.tags["Owner"] = "ana"
        backlog.wait(31), backlog.invoke("sweep")
        backlog.without_notifier()

    just_before(lambda call: call.operation == "TransactWriteItems", mend)
    backlog.invoke("notifier")
    backlog.tick()

    told = Counter(each["transition"] for each in events(backlog) if each["finding"]["rule"] == "tags.missing")
    assert (told, backlog.findings("tags.missing")) == ({"opened": 25, "closed": 25}, [])


def test_a_write_that_meets_the_notifiers_transaction_is_tried_again(aws, site, watching):
    group, stack = site.pcs("research").group("cpu"), watching()
    group.set_status("UPDATE_FAILED", "No such AMI")
    fault = aws.fail("dynamodb", "PutItem", "TransactionConflictException", times=2)

    stack.run()

    assert (fault.hits, stack.kinds()) == (2, ["opened"])


def test_only_the_event_that_was_refused_is_sent_again(backlog, site):
    taken, refused = [], []

    class Bus:
        checks_model = True

        def answer(self, _operation, params):
            results = []
            for position, entry in enumerate(params["Entries"]):
                is_refused = position == 4 and not refused
                (refused if is_refused else taken).append(json.loads(entry["Detail"])["finding"]["id"])
                results.append({"ErrorCode": "InternalFailure"} if is_refused else {"EventId": "1"})
            return {"FailedEntryCount": sum("ErrorCode" in each for each in results), "Entries": results}

    site.services.events = Bus()
    with pytest.raises(RuntimeError, match="InternalFailure"):
        backlog.invoke("notifier")
    backlog.invoke("notifier")

    assert (len(refused), sorted(taken)) == (1, backlog.ids())


def test_large_events_are_not_put_in_one_call(aws, deploy):
    deploy()
    channels = Channels.of(runtime().warden.access, "", "", "")
    large = Message(
        id="1", subject="", paragraphs=[], attributes={}, thread="", detail_type="t", detail={"a": "é" * 15_000}
    )

    assert list(channels.put_events([large] * 5)) == [0, 1, 2, 3, 4]
    assert [len(call.params["Entries"]) for call in aws.calls if call.operation == "PutEvents"] == [2, 2, 1]


def test_drift_that_the_first_release_left_is_sent_as_soon_as_eventbridge_takes_it(aws, site, backlog):
    client, name = site.client("dynamodb"), os.environ["WARDEN_TABLE"]
    for item in client.scan(TableName=name, ConsistentRead=True)["Items"]:
        if "outbox" in item:
            as_then = {"outbox": {"S": "drift"}, "due": {"N": item["due"]["N"].partition(".")[0]}, "format": {"N": "1"}}
            client.put_item(TableName=name, Item=item | as_then)
    backlog.redeploy("tags: {Owner: }", duties=[])
    aws.fail("events", "PutEvents", "AccessDeniedException", times=1)

    with pytest.raises(RuntimeError, match="could not publish"):
        backlog.invoke("notifier")
    backlog.invoke("notifier")

    assert sorted(each["finding"]["id"] for each in events(backlog)) == backlog.ids()


@pytest.mark.parametrize("format_", [1, 2])
def test_a_change_by_hand_is_announced_and_kept_from_the_first_releases_notifier(site, operated, drifted, cli, format_):
    stack = operated(drifted.policy, duties=[])
    stack.run()
    client, name = site.client("dynamodb"), os.environ["WARDEN_TABLE"]
    swept = client.get_item(TableName=name, Key={"pk": {"S": "control"}, "sk": {"S": "swept"}}, ConsistentRead=True)
    client.put_item(TableName=name, Item=swept["Item"] | {"format": {"N": str(format_)}})

    cli("apply", "--yes", policy=drifted.policy)

    in_first_lane = Table(runtime().warden.access.own, name).due(time.time())
    assert sum(key[1].startswith("change#") for key in in_first_lane) == (format_ == 2)
    if format_ == 1:
        stack.redeploy(drifted.policy, duties=[])
    stack.invoke("notifier")
    assert [message.attributes["kind"] for message in stack.messages()] == ["change"]
