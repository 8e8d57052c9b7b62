"""A scan reads the whole table, so no command makes more of them than it must."""

import pytest

from tests.simulation.dynamodb import DynamoDb
from tests.stored import stored_holds


@pytest.fixture
def held(site, operated, drifted, cli):
    """A stack with a change that has been undone. Returns that change's id."""
    site.services.dynamodb = DynamoDb(site.place)
    stack = operated(drifted.policy)
    stack.run(2)
    (entry,) = stack.store.history()
    cli("undo", entry.id, "--yes")
    stack.held = entry.id
    return stack


def scans(aws, step):
    first = len(aws.calls)
    step()
    return sum(call.operation == "Scan" for call in aws.calls[first:])


def test_the_report_and_each_command_scan_once(aws, held, cli):
    commands = [("status",), ("history",), ("pause", "--cluster", "research"), ("resume", "--change", held.held)]
    results = []

    counts = [scans(aws, lambda words=words: results.append(cli(*words))) for words in commands]

    assert (counts, scans(aws, lambda: held.invoke("compliance"))) == ([1] * 4, 1)
    assert all(held.held in results[number].stdout for number in (0, 1, 3))
    assert stored_holds(held.store) == []


def test_a_hold_is_named_when_its_change_is_older_than_the_report(held, cli):
    held.tick(3 * 24 * 60)

    assert "mappings  research/batch" in cli("status").stdout


def test_a_message_about_many_is_acknowledged_ten_findings_at_a_time(aws, site, operated, cli):
    site.services.dynamodb = DynamoDb(site.place)
    for number in range(12):
        site.batch.environment(f"env{number}").set_status("INVALID", "CLIENT_ERROR - Not authorized")
    stack = operated(duties=[])
    stack.run()
    id_, first = stack.messages()[0].body.partition("hpc-warden ack ")[2].split()[0].strip("`."), len(aws.calls)

    cli("ack", id_)

    writes = [call.operation for call in aws.calls[first:] if call.is_write]
    assert (writes, len(stack.report().acks)) == (["TransactWriteItems", "BatchWriteItem"] * 2, 12)
