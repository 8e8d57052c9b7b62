"""Capacity that is reserved and unused."""

import pytest

from hpc_warden.model.spend import Usage
from tests.stored import stored_findings

MINUTE, DAY = 60, 86400
RULE, PREPAID = "spend.reservation", Usage.unpriced("prepaid")


def reserve(site, unused=3, starts_in=-DAY, **members):
    id_ = site.reservation(starts_in=starts_in)
    site.services.ec2.records[id_] |= {"TotalInstanceCount": 4, "AvailableInstanceCount": unused, **members}
    site.services.ec2.tags[id_]["Owner"] = "ml"
    return id_


def unused(found):
    return [each["resource"] for each in found.findings if each["rule"] == RULE]


def test_unused_slots_are_priced_as_instances(site, deploy):
    id_, stack = reserve(site), deploy()
    stack.run()

    (finding,) = stack.findings(RULE)
    assert finding.summary == f"Capacity reservation {id_}: 3 of 4 c7i.xlarge instances are unused."
    assert (finding.region, finding.owner, finding.usage) == (site.region, "ml", (Usage("instance", "c7i.xlarge", 3),))
    assert "--instance-count 1" in finding.remedy
    assert stack.messages() == []


@pytest.mark.parametrize(
    ("change", "ending"), [({"AvailableInstanceCount": 0}, "recovered"), ({"State": "cancelled"}, "deleted")]
)
def test_it_closes_when_it_fills_or_ends(site, deploy, change, ending):
    id_, stack = reserve(site), deploy()
    stack.run()
    site.services.ec2.records[id_] |= change
    stack.tick(60)

    assert [record.ending for record in stored_findings(stack.store)] == [ending]


@pytest.mark.parametrize(("age", "count"), [(59 * MINUTE, 0), (61 * MINUTE, 1)])
def test_it_has_an_hour_to_fill(site, as_json, age, count):
    reserve(site, starts_in=-age)

    assert len(unused(as_json("scan"))) == count


def test_only_the_account_that_is_billed_hears_of_it(site, as_json):
    other = "111122223333"
    reserve(site, OwnerId=other)
    reserve(site, UnusedReservationBillingOwnerId=other)
    billed_here = reserve(site, OwnerId=other, UnusedReservationBillingOwnerId=site.account)

    assert unused(as_json("scan")) == unused(as_json("scan", "--owner", "ml")) == [billed_here]


def test_a_commitment_leaves_nothing_to_save(site, deploy):
    reserve(
        site,
        CommitmentInfo={"CommitmentEndDate": site.services.ec2.records[site.capacity_block("scheduled")]["EndDate"]},
    )
    stack = deploy()
    stack.run()

    assert [finding.usage for finding in stack.findings(RULE)] == [(PREPAID,)]


def test_a_block_is_told_once_in_hours_however_many_groups_name_it(site, deploy):
    block = site.capacity_block(ends_in=3 * DAY)
    for name in ("one", "two"):
        site.pcs(name).group("gpu", capacity_block=block)
    stack = deploy()
    stack.run()

    (finding,) = stack.findings(RULE)
    assert (finding.resource, finding.usage, finding.monthly_usd) == (block, (PREPAID,), None)
    assert "48 prepaid instance-hours a day until 2027-01-07" in finding.summary


@pytest.mark.parametrize(("left", "count"), [(59 * MINUTE, 0), (61 * MINUTE, 1)])
def test_a_block_is_emptied_before_its_end(site, as_json, left, count):
    site.capacity_block(ends_in=left)

    assert len(unused(as_json("scan"))) == count


@pytest.mark.parametrize(
    ("status", "members", "count"),
    [
        ("Active", {"AvailableInstanceCount": 2, "TargetResources": ["hyperpod-cluster"]}, 1),
        ("Active", {"AvailableInstanceCount": 0}, 0),
        ("Active", {}, 0),
        ("Active", {"AvailableInstanceCount": 2, "TargetResources": ["training-job"]}, 0),
        ("Scheduled", {"AvailableInstanceCount": 2}, 0),
    ],
)
def test_a_training_plan(site, as_json, status, members, count):
    arn, sagemaker = site.training_plan(status), site.services.sagemaker
    sagemaker.plans[arn.rpartition("/")[2]] |= {"TotalInstanceCount": 4, **members}
    sagemaker.tags[arn] = {"Owner": "ml"}

    assert [(each["rule"], each["owner"], each["monthly_usd"]) for each in as_json("scan").findings] == [
        (RULE, "ml", None)
    ] * count
