"""What has ended is remembered."""

import os

import pytest
from msgspec.structs import replace

from hpc_warden.store.ended import rows_for
from tests.stored import stored_findings

DAY_MINUTES = 24 * 60
PERIOD = "2027-01-04 12:10 UTC to 2027-01-04 21:10 UTC (9 hours; recovered)"


@pytest.fixture
def overnight(site, operated):
    cluster = site.parallelcluster("lab", tags={"Owner": "ml"})
    stack = operated("tags: {Project: }", duties=[])
    stack.run()
    for status, minutes in (("PROTECTED", 5), ("RUNNING", 9 * 60)):
        cluster.set_fleet(status)
        stack.tick(minutes)
    stack.cluster = cluster
    return stack


def digests(stack):
    return [message for message in stack.messages() if message.attributes["kind"] == "digest"]


def test_status_the_digest_and_the_report_each_show_a_nights_incident(overnight, site, cli):
    overnight.invoke("compliance")

    page = site.client("s3").get_object(Bucket=os.environ["WARDEN_BUCKET"], Key="reports/2027-01-04/report.html")
    for text in (cli("status").stdout, digests(overnight)[0].body, page["Body"].read().decode()):
        assert PERIOD in text


def test_it_is_in_one_digest_only_and_in_the_next_if_that_one_was_lost(aws, overnight):
    aws.fail("sns", "Publish", "AuthorizationError")
    with pytest.raises(RuntimeError):
        overnight.invoke("compliance")
    aws.heal()

    for _ in range(2):
        overnight.tick(DAY_MINUTES + 60)
        overnight.invoke("compliance")

    assert [PERIOD in digest.body for digest in digests(overnight)] == [True, False]


def test_it_outlives_its_own_row_and_its_cluster_and_is_kept_as_long_as_the_journal(site, overnight, ask):
    overnight.cluster.delete()
    overnight.tick(100 * DAY_MINUTES)
    rows = overnight.store.rows
    rows.write(delete=[row.key for row in rows.scan("finding#")])
    overnight.run()

    (ended,) = ask("status", "--since", "120d", "--cluster", "lab", "--rule", "health.*").ended

    times = ended["opened_at"][:16], ended["closed_at"][:16], ended["ending"]
    assert times == ("2027-01-04T12:10", "2027-01-04T21:10", "recovered")
    assert [each["rule"] for each in ask("status", "--since", "99d").ended] == ["tags.missing"]
    items = site.client("dynamodb").scan(TableName=os.environ["WARDEN_TABLE"])["Items"]
    expiry = min(int(item["expires"]["N"]) for item in items if item["pk"]["S"] == "ended")
    assert round((expiry - 1799097000) / 86400) == 400


def test_two_incidents_of_one_finding_are_both_kept_and_flapping_is_one(overnight, ask):
    for status, minutes in (("PROTECTED", 7 * 60), *[("RUNNING", 5), ("PROTECTED", 5)] * 3):
        overnight.cluster.set_fleet(status)
        overnight.tick(minutes)
    while_failing = ask("status").ended

    overnight.cluster.set_fleet("RUNNING")
    overnight.run()

    assert [each["spells"] for each in while_failing] == [1]
    assert [each["spells"] for each in ask("status").ended] == [4, 1]


@pytest.mark.parametrize(("told_at", "is_kept"), [(-60, False), (400, True)])
def test_a_blip_is_kept_if_its_end_was_told_in_place_of_an_earlier_failures(site, watching, told_at, is_kept):
    cluster, stack = site.pcs("research"), watching()
    cluster.set_status("UPDATE_FAILED")
    stack.run()
    (record,) = (each for each in stored_findings(stack.store) if each.finding.rule == "health.failed")
    at = record.opened_at
    blip = replace(
        record,
        finding=replace(record.finding, announce_after=900),
        closed_at=at + 250,
        ending="subsided",
        told={"email": replace(record.told["email"], at=at + told_at, open=False)},
    )

    assert bool(rows_for(blip)) == is_kept
