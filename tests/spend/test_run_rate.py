"""The stand-in's made-up prices: an hour of c7i.xlarge is $0.18, a node's fee $0.08, and a small controller $0.60."""

import csv
import io

import pytest

from hpc_warden.model import Target
from hpc_warden.model.spend import Charge, RunRate
from hpc_warden.report.spending import Spending
from hpc_warden.store.records import Overview

NODE, CONTROLLER = (0.18 + 0.08) * 730, 0.6 * 730
PLAIN = "version: 1"
REQUIRED = "tags: {CostCenter: {required: true}}"


@pytest.fixture
def research(site):
    cluster = site.pcs("research", size="SMALL", tags={"Owner": "physics", "CostCenter": "1001"})
    cluster.cpu = cluster.group("cpu")
    cluster.cpu.launch(2)
    return cluster


def split(found, by):
    return {share["name"]: share["monthly_usd"] for share in found.spend[by]}


def asked(aws):
    return [call for call in aws.calls if call.service == "pricing"]


def test_each_node_is_its_nearest_owners(site, research, as_json):
    research.group("lent", tags={"Owner": "ml", "CostCenter": "2002"}).launch(3)
    research.cpu.launch(1, tags={"Owner": "guest"})
    site.pcs("orphan", size="SMALL")

    found = as_json("scan", policy=PLAIN)

    assert split(found, "by_owner") == pytest.approx(
        {"physics": CONTROLLER + 2 * NODE, "ml": 3 * NODE, "guest": NODE, None: CONTROLLER}
    )
    assert split(found, "by_cost_center") == pytest.approx(
        {"1001": CONTROLLER + 3 * NODE, "2002": 3 * NODE, None: CONTROLLER}
    )
    assert found.spend["monthly_usd"] == pytest.approx(2 * CONTROLLER + 6 * NODE)
    assert found.spend["unowned_usd"] == CONTROLLER


@pytest.mark.parametrize("policy", [PLAIN, REQUIRED])
def test_a_groups_cost_center_counts_in_any_spelling_as_a_nodes_does(research, as_json, policy):
    research.group("lent", tags={"cost-center": "2002"}).launch(3)
    research.cpu.launch(1, tags={"cost_center": "3003"})

    assert split(as_json("scan", policy=policy), "by_cost_center") == pytest.approx(
        {"1001": CONTROLLER + 2 * NODE, "2002": 3 * NODE, "3003": NODE}
    )


@pytest.mark.parametrize(("mode", "infrequent"), [("bursting", 0.025), ("elastic", 0.016)])
def test_efs_is_priced_by_tier_and_throughput_mode(site, research, as_json, mode, infrequent):
    gib = {"Value": 1110, "ValueInStandard": 10, "ValueInIA": 100, "ValueInArchive": 1000}
    sizes = {name: size * 1024**3 for name, size in gib.items()}
    site.storage.mount(research.cpu, site.storage.efs(ThroughputMode=mode, SizeInBytes=sizes))

    spend = as_json("scan", policy=PLAIN).spend

    assert spend["monthly_usd"] == pytest.approx(CONTROLLER + 2 * NODE + 10 * 0.3 + 100 * infrequent + 1000 * 0.008)
    assert spend["unpriced"] == {}


HDD = {"DeploymentType": "PERSISTENT_1", "PerUnitStorageThroughput": 12}
SSD = {"DeploymentType": "PERSISTENT_2", "PerUnitStorageThroughput": 125}


@pytest.mark.parametrize(
    ("storage", "settings", "rate", "unpriced"),
    [
        ("HDD", HDD | {"DriveCacheType": "NONE"}, 0.025, []),
        ("HDD", HDD | {"DriveCacheType": "READ"}, 0.025, ["Lustre's SSD cache"]),
        ("SSD", SSD | {"MetadataConfiguration": {"Mode": "AUTOMATIC"}}, 0.145, []),
        ("SSD", SSD | {"MetadataConfiguration": {"Mode": "USER_PROVISIONED"}}, 0.145, ["Lustre's metadata IOPS"]),
    ],
)
def test_what_lustre_bills_beside_its_size_is_named(site, research, as_json, storage, settings, rate, unpriced):
    site.storage.mount(research.cpu, site.storage.lustre(6000, StorageType=storage, LustreConfiguration=settings))

    spend = as_json("scan", policy=PLAIN).spend

    assert spend["monthly_usd"] == pytest.approx(CONTROLLER + 2 * NODE + 6000 * rate)
    assert list(spend["unpriced"]) == unpriced


def test_coverage_in_dollars_counts_only_what_carries_the_tags(research, as_json):
    research.cpu.launch(1, tags={"CostCenter": "1001"})

    assert as_json("scan", policy=REQUIRED).spend["tagged_usd"] == pytest.approx(CONTROLLER + NODE)


def test_other_platforms_have_no_scheduler_fee(site, as_json):
    site.hyperpod("train", groups={"workers": 2}, tags={"cost-center": "ml"})

    found = as_json("scan", policy=PLAIN)

    assert split(found, "by_cost_center") == pytest.approx({"ml": (2 * 48 * 1.15 + 0.2) * 1.2 * 730})


def test_spot_and_stopped_nodes_are_not_priced_as_on_demand(research, as_json):
    research.group("cheap", spot=True).launch(4)
    research.cpu.launch(5, state="stopped")

    spend = as_json("scan", policy=PLAIN).spend

    assert spend["unpriced"] == {"Spot": 4}
    assert spend["monthly_usd"] == pytest.approx(CONTROLLER + 2 * NODE + 4 * 0.08 * 730)


@pytest.mark.parametrize("prices", [[], [0], [1.0, 2.0]], ids=["none", "zero", "two"])
def test_anything_but_one_clear_price_is_unpriced(site, research, as_json, prices):
    row = {"instanceType": "x9z.large", "operatingSystem": "Linux", "tenancy": "Shared", "preInstalledSw": "NA"}
    row |= {"capacitystatus": "Used", "marketoption": "OnDemand"}
    site.services.pricing.more += [("AmazonEC2", row, "Hrs", price) for price in prices]
    research.group("odd", instance_type="x9z.large").launch(3)

    assert as_json("scan", policy=PLAIN).spend["unpriced"] == {"no clear price": 3}


def test_prices_that_cannot_be_read_change_nothing_else(aws, research, as_json, cli):
    aws.fail("pricing", "GetProducts", "AccessDeniedException")
    denied, text = as_json("scan", policy=REQUIRED), cli("scan").stdout
    aws.heal()
    allowed = as_json("scan")

    assert (denied.rules, denied.code, denied.unread) == (allowed.rules, allowed.code, [])
    assert (denied.spend["monthly_usd"], allowed.spend["monthly_usd"]) == (None, pytest.approx(CONTROLLER + 2 * NODE))
    assert ("not known" in text, "$0" in text) == (True, False)


@pytest.mark.parametrize("code", ["NotFoundException", "InvalidParameterException"])
def test_one_refused_question_leaves_the_other_prices(aws, research, as_json, code):
    aws.fail("pricing", "GetProducts", code, times=1)

    spend = as_json("scan", policy=PLAIN).spend

    assert (spend["monthly_usd"], spend["unpriced"]) == (pytest.approx(2 * NODE), {"no clear price": 1})


@pytest.mark.parametrize(("times", "total"), [(2, pytest.approx(CONTROLLER + 2 * NODE)), (None, None)])
def test_scan_waits_out_a_throttle_but_not_for_ever(aws, research, as_json, monkeypatch, times, total):
    monkeypatch.setattr("time.sleep", lambda _: None)
    aws.fail("pricing", "GetProducts", "ThrottlingException", times=times)

    assert as_json("scan", policy=PLAIN).spend["monthly_usd"] == total


def test_a_pass_reads_and_writes_its_prices_in_one_call_each(aws, research, deploy):
    def of_prices():
        return [call.operation for call in aws.calls if call.service == "dynamodb" and "'prices'" in str(call.params)]

    stack = deploy()
    stack.run(3)
    assert of_prices() == ["Query", "BatchWriteItem"]

    stack.redeploy("")
    stack.run(3)
    assert of_prices() == ["Query", "BatchWriteItem", "Query"]


def test_a_price_is_forgotten_after_a_week(aws, research, deploy):
    stack = deploy()
    stack.run()
    aws.fail("pricing", "GetProducts", "AccessDeniedException")

    stack.wait(6 * 86400), stack.run()
    assert stack.report().spending.monthly_usd == pytest.approx(CONTROLLER + 2 * NODE)
    stack.wait(2 * 86400), stack.run()
    assert stack.report().spending.monthly_usd is None


def test_a_cluster_whose_nodes_are_unread_is_named(aws, research, as_json):
    aws.fail("ec2", "DescribeInstances", "UnauthorizedOperation")

    assert as_json("scan", policy=PLAIN).spend["unread"] == ["research"]


def test_scan_asks_for_each_price_once(aws, site, research, as_json):
    site.pcs("second", size="SMALL").group("cpu").launch(2)

    as_json("scan", policy=PLAIN)

    assert len(asked(aws)) == 3


def test_the_stack_asks_again_after_a_day(aws, research, deploy):
    stack = deploy()
    stack.run(2)
    same_day = len(asked(aws))

    stack.wait(25 * 3600), stack.run()

    assert (same_day, len(asked(aws))) == (3, 6)


def test_the_stack_keeps_its_prices_through_a_cold_start_and_an_outage(aws, research, deploy):
    stack = deploy()
    stack.run()
    stack.redeploy("")
    stack.run()
    before = len(asked(aws))
    aws.fail("pricing", "GetProducts", "AccessDeniedException")
    stack.redeploy("")
    stack.wait(25 * 3600), stack.run()

    assert before == 3
    assert stack.report().spending.monthly_usd == pytest.approx(CONTROLLER + 2 * NODE)


def test_the_digest_gives_the_split_as_an_estimate(research, deploy):
    stack = deploy(REQUIRED, duties=[])
    stack.run(), stack.invoke("compliance")

    body = stack.messages()[-1].body

    for words in ("Estimated run rate: $818 a month", "By cost center: 1001 $818", "53% of the cost", "leaves out"):
        assert words in body


def test_an_owner_sees_only_their_own_part(site, research, deploy, as_json):
    research.group("lent", tags={"Owner": "ml"}).launch(3)
    stack = deploy("notifications: {routes: [{match: {owner: physics}, to: p@example.com}]}\n" + REQUIRED, duties=[])
    stack.run(), site.confirm_email("p@example.com"), stack.run(), stack.invoke("compliance")

    assert "By owner: physics $818." in stack.inbox("p@example.com")[-1].body
    assert split(as_json("scan", "--owner", "ml", policy=PLAIN), "by_owner") == pytest.approx({"ml": 3 * NODE})


def test_an_owner_is_not_told_of_what_others_have_unpriced(research, as_json):
    research.group("cheap", spot=True).launch(4)
    research.group("lent", spot=True, tags={"Owner": "ml"}).launch(1)

    assert as_json("scan", policy=PLAIN).spend["unpriced"] == {"Spot": 5}
    assert as_json("scan", "--owner", "ml").spend["unpriced"] == {"Spot": 1}


def test_only_the_whole_is_a_hundred_percent(site, cli):
    site.hyperpod("train", groups={"workers": 4})
    site.pcs("research", size="SMALL", tags={"Owner": "physics"})

    assert "(99%) has no owner" in cli("scan", policy=PLAIN).stdout


def test_a_cost_that_is_all_tagged_is_a_hundred_percent_whatever_its_cents():
    for cents in range(1, 1000):
        rate = RunRate(charges=(Charge("lab", "1001", cents / 100, is_tagged=True),))
        cluster = Overview(target=Target.of_account("123456789012"), run_rate=rate)

        assert Spending.of([cluster], []).tagged_percent == 100


def test_the_digests_coverage_is_only_of_what_was_read_and_priced(aws, site, research, deploy):
    research.group("cheap", spot=True).launch(1)
    site.hyperpod("train")
    aws.fail("sagemaker", "DescribeCluster", "AccessDeniedException")
    stack = deploy(REQUIRED)
    stack.run(2), stack.invoke("compliance")

    assert "100% of the resources that were read, and 100% of the cost that has a price" in stack.messages()[-1].body


def test_the_page_shows_an_owners_name_as_text(site, cli, tmp_path):
    site.pcs("research", size="SMALL", tags={"Owner": "<b>lab</b>"})

    cli("scan", "--format", "html", "--output", "report.html", policy=PLAIN)

    page = (tmp_path / "report.html").read_text()
    assert ("$438" in page, "&lt;b&gt;lab&lt;/b&gt;" in page, "<b>lab" in page) == (True, True, False)
    assert "No cost center" in page


def test_a_finding_that_has_no_price_has_an_empty_cell(research, cli):
    rows = list(csv.DictReader(io.StringIO(cli("scan", "--format", "csv", policy=REQUIRED).stdout)))

    assert {row["monthly_usd"] for row in rows} == {""}
