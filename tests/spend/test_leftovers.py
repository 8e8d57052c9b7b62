"""What outlives its cluster, group or node."""

import pytest
from botocore.session import Session

from hpc_warden.aws import regions
from hpc_warden.model.spend import Usage
from hpc_warden.model.tags import MARKER
from tests.stored import stored_findings

MINUTE, HOUR, DAY = 60, 3600, 86400
RULE, TAGS = "spend.leftover", {"Owner": "lab"}


def leftovers(found):
    return [finding for finding in found.findings if finding["rule"] == RULE]


def places(found):
    return [(each["platform"], each["cluster"], each["resource"]) for each in leftovers(found)]


def endings(stack):
    return [record.ending for record in stored_findings(stack.store) if record.finding.rule == RULE]


def abandon(site, name="old", count=2, *, age=DAY, **options):
    """The nodes that a deleted cluster has left running."""
    cluster = site.parallelcluster(name, tags=TAGS)
    cluster.delete()
    return cluster.launch(count, age=age, **options)


def retained(site, kind="FsxLustre", name="old", age=DAY):
    cluster = site.parallelcluster(name, tags=TAGS)
    id_ = site.storage.managed(cluster, kind, retain=True, age=age)
    cluster.delete()
    return id_


def test_nodes_are_found_in_a_region_that_has_no_cluster_left(aws, as_json):
    nodes = abandon(aws.site(region="eu-west-1"))
    aws.site().launch(age=DAY)

    found = as_json("scan", policy="regions: [us-east-1, eu-west-1]")

    (finding,) = found.findings
    assert places(found) == [("parallelcluster", "old", "old")]
    assert (finding["region"], finding["owner"], finding["severity"]) == ("eu-west-1", "lab", "warning")
    assert finding["summary"] == "2 nodes have outlived cluster old: 2 running."
    assert sorted(finding["details"]["nodes"]) == sorted(node.id for node in nodes)
    assert found.unread == []


def test_the_stack_finds_nodes_as_soon_as_their_cluster_goes_and_tells_nobody_at_once(site, deploy):
    cluster, stack = site.parallelcluster("old", tags=TAGS), deploy()
    nodes = cluster.launch(2, age=DAY)
    stack.run()
    cluster.set_status("DELETE_IN_PROGRESS")
    cluster.head.terminate()
    stack.run()
    assert stack.findings(RULE) == []

    cluster.set_status("DELETE_COMPLETE")
    stack.run()
    (finding,) = stack.findings(RULE)
    assert (finding.cluster, finding.owner, finding.usage) == ("old", "lab", (Usage("instance", "c7i.xlarge", 2),))

    nodes[0].terminate()
    stack.tick(60)
    assert [each.details.nodes for each in stack.findings(RULE)] == [(nodes[1].id,)]
    nodes[1].terminate()
    stack.tick(60)
    assert endings(stack) == ["deleted"]
    assert stack.messages() == stack.estate_writes == []


@pytest.mark.parametrize(("age", "count"), [(14 * MINUTE, 0), (16 * MINUTE, 1)])
def test_a_new_node_has_grace(site, as_json, age, count):
    abandon(site, age=age)

    assert len(leftovers(as_json("scan"))) == count


def test_the_stack_looks_again_when_the_grace_is_over(site, deploy):
    abandon(site, age=0)
    stack = deploy()
    stack.run()
    assert stack.findings(RULE) == []

    stack.run(4)
    assert len(stack.findings(RULE)) == 1


@pytest.mark.parametrize(
    ("status", "count"), [("DELETE_IN_PROGRESS", 0), ("UPDATE_COMPLETE", 0), ("ROLLBACK_COMPLETE", 1)]
)
def test_a_stack_that_is_listed_keeps_its_nodes_unless_it_has_rolled_back(site, as_json, status, count):
    cluster = site.parallelcluster("lab")
    cluster.launch(age=DAY)
    cluster.set_status(status)

    assert len(leftovers(as_json("scan"))) == count


def test_a_new_cluster_of_the_same_name_does_not_adopt_them(site, as_json, clock):
    old = abandon(site, "lab")
    site.parallelcluster("lab").launch(3)
    clock.shift(HOUR)

    (finding,) = leftovers(as_json("scan"))
    assert "an earlier cluster named lab" in finding["summary"]
    assert sorted(finding["details"]["nodes"]) == sorted(node.id for node in old)


def test_a_2x_cluster_leaves_nodes_too(site, as_json, clock):
    gone, _live = (site.parallelcluster(name, version="2.11.9") for name in ("gone", "live"))
    gone.set_status("DELETE_COMPLETE")
    clock.shift(HOUR)

    assert places(as_json("scan")) == [("parallelcluster", "gone", "gone")]


def test_each_owner_has_a_finding_and_a_new_owner_supersedes_it(site, deploy):
    mine, theirs = abandon(site)
    theirs.tags["Owner"] = "ml"
    stack = deploy()
    stack.run()
    assert {(f.owner, f.details.nodes) for f in stack.findings(RULE)} == {("lab", (mine.id,)), ("ml", (theirs.id,))}

    theirs.tags["Owner"] = "lab"
    stack.tick(60)
    assert set(endings(stack)) == {None, "superseded"}


def test_a_node_that_loses_its_clusters_tags_is_not_called_deleted(site, deploy):
    (node,) = abandon(site, count=1)
    stack = deploy()
    stack.run()
    node.tags.clear()
    stack.tick(60)

    assert endings(stack) == ["unchecked"]


def test_a_stopped_node_costs_its_volumes(site, deploy):
    (node,) = abandon(site, count=1)
    site.services.ec2.records[node.volume] = {"VolumeId": node.volume, "Size": 40, "VolumeType": "gp3"}
    node.stop()
    stack = deploy()
    stack.run()

    assert [finding.usage for finding in stack.findings(RULE)] == [(Usage("volume", "gp3", 40),)]


@pytest.mark.parametrize(
    ("reserved", "usage"), [(1, Usage("instance", "c7i.xlarge", 1)), (2, Usage.unpriced("prepaid"))]
)
def test_nothing_is_saved_inside_a_reservation(site, deploy, reserved, usage):
    for node in abandon(site)[:reserved]:
        node.reservation = site.reservation()
    stack = deploy()
    stack.run()

    assert [finding.usage for finding in stack.findings(RULE)] == [(usage,)]


def test_a_pcs_node_outlives_its_group_and_then_its_cluster_whose_name_the_stack_remembers(site, deploy, as_json):
    cluster = site.pcs("research")
    group, kept = cluster.group("gpu"), cluster.group("cpu")
    (node,), _ = group.launch(age=DAY), kept.launch(age=DAY)
    group.set_status("DELETING")
    assert places(as_json("scan")) == []

    group.set_status("DELETED")
    stack = deploy()
    stack.run()
    assert [(f.cluster, f.resource, f.details.nodes) for f in stack.findings(RULE)] == [
        ("research", group.id, (node.id,))
    ]

    tags = dict(node.tags)
    cluster.delete()
    site.launch(tags=tags, age=DAY)
    stack.run()
    for _ in range(3):
        stack.tick(4 * 24 * 60)
    assert [(f.platform, f.cluster, f.resource) for f in stack.findings(RULE)] == [("pcs", "research", "research")]
    assert places(as_json("scan")) == [("pcs", cluster.id, cluster.id)]


def test_a_batch_host_outlives_its_environment(site, as_json):
    live, gone = site.batch.environment("live"), site.batch.environment("gone")
    live.launch(age=DAY, tags={"aws:autoscaling:groupName": "misread-asg-0a"})
    (node,) = gone.launch(age=DAY, tags={"aws:autoscaling:groupName": "AWSBatch-gone-asg-0b"})
    gone.set_status("DELETING")
    assert places(as_json("scan")) == []

    gone.delete()
    (finding,) = leftovers(as_json("scan"))
    assert (finding["cluster"], finding["resource"], finding["details"]["nodes"]) == ("batch", "gone", [node.id])
    assert "Auto Scaling group AWSBatch-gone-asg-0b" in finding["remedy"]


@pytest.mark.parametrize(
    ("other", "age", "count"), [(None, HOUR, 1), ("EC2", HOUR, 0), ("EC2", 3 * HOUR, 1), ("EKS", 3 * HOUR, 0)]
)
def test_a_batch_host_that_names_no_environment_is_left_over_once_no_other_can_be_its_own(
    site, as_json, other, age, count
):
    gone = site.batch.environment("gone")
    gone.launch(age=age)
    gone.delete()
    if other:
        site.batch.environment("live", kind=other)

    assert len(leftovers(as_json("scan"))) == count


@pytest.mark.parametrize(
    ("kind", "usage"),
    [
        ("FsxLustre", Usage("lustre", "PERSISTENT_2 SSD 125", 1200)),
        ("Efs", Usage("efs", "standard", 100)),
        ("Ebs", Usage("volume", "gp3", 35)),
    ],
)
def test_retained_storage_is_left_over_until_the_next_cluster_uses_it(site, deploy, kind, usage):
    id_, stack = retained(site, kind), deploy()
    stack.run()
    (finding,) = stack.findings(RULE)
    assert (finding.cluster, finding.resource, finding.owner, finding.usage) == ("old", id_, "lab", (usage,))
    assert finding.severity == "warning"

    site.storage.mount(site.parallelcluster("new"), id_)
    stack.run()
    assert endings(stack) == ["recovered"]


def test_storage_that_is_removed_closes_as_deleted(site, deploy):
    id_, stack = retained(site), deploy()
    stack.run()
    site.storage.delete(id_)
    stack.tick(60)

    assert endings(stack) == ["deleted"]


def test_a_namesake_that_does_not_mount_it_leaves_it_over(site, as_json):
    id_ = retained(site, name="lab")
    site.storage.managed(site.parallelcluster("lab"), age=DAY)

    assert places(as_json("scan")) == [("parallelcluster", "lab", id_)]


def test_a_cluster_that_may_mount_it_unseen_makes_it_a_note(site, as_json):
    id_, group = retained(site), site.pcs("research").group("cpu")

    (finding,) = leftovers(as_json("scan"))
    assert finding["severity"] == "info"
    assert "research may mount it unseen" in finding["summary"]

    site.storage.mount(group, id_)
    assert leftovers(as_json("scan")) == []
    site.parallelcluster("new")
    assert as_json("scan", "--platform", "parallelcluster", "--rule", RULE).findings == []


def test_storage_is_not_judged_while_a_cluster_is_being_created(site, as_json):
    retained(site)
    site.parallelcluster("new").set_status("CREATE_IN_PROGRESS")

    assert leftovers(as_json("scan")) == []


@pytest.mark.parametrize(("service", "operation"), [("s3", "GetObject"), ("pcs", "ListClusters")])
def test_what_is_not_known_of_live_clusters_opens_and_closes_nothing(aws, site, deploy, service, operation):
    first, stack = retained(site), deploy()
    stack.run()
    retained(site, name="other")
    site.parallelcluster("new")
    aws.fail(service, operation, "AccessDenied")
    stack.tick(60)

    assert [finding.resource for finding in stack.findings(RULE)] == [first]


def test_a_detached_volume_has_outlived_its_node(site, as_json):
    cluster = site.parallelcluster("lab")
    root = site.storage.volume(tags=cluster.head.tags, age=DAY)
    tagged_by_us = site.storage.volume(tags={MARKER: "x", "Owner": "ml"}, age=DAY)
    site.storage.volume(tags=cluster.head.tags, age=5 * MINUTE)
    site.storage.volume(age=DAY)
    site.storage.attach(site.storage.volume(tags=cluster.head.tags, age=DAY), cluster.head)

    assert sorted(each["resource"] for each in leftovers(as_json("scan"))) == sorted([root, tagged_by_us])
    assert [each["resource"] for each in as_json("scan", "--owner", "ml").findings] == [tagged_by_us]


def test_lustre_outlives_any_stack_and_other_file_systems_are_none_of_our_business(site, as_json):
    tags = site.owned_by("recipe", "AWS::FSx::FileSystem", "fs-0")
    lustre = site.storage.lustre(tags=tags, age=DAY)
    site.storage.efs(tags=tags, age=DAY)
    site.storage.lustre(age=DAY)
    assert leftovers(as_json("scan")) == []

    site.services.cloudformation.stacks[tags["aws:cloudformation:stack-id"]].set_status("DELETE_COMPLETE")
    assert [each["resource"] for each in leftovers(as_json("scan"))] == [lustre]


def test_an_address_is_left_over_until_it_is_attached(site, deploy):
    cluster = site.parallelcluster("old")
    address, _ = site.storage.address(tags=cluster.stack.tags), site.storage.address()
    cluster.delete()
    stack = deploy()
    stack.run()
    assert [(f.resource, f.usage) for f in stack.findings(RULE)] == [(address, (Usage("address"),))]

    site.services.ec2.records[address]["AssociationId"] = "eipassoc-1"
    stack.tick(60)
    assert endings(stack) == ["recovered"]


def test_an_address_from_a_customers_pool_has_no_list_price(site, as_json):
    cluster = site.parallelcluster("old")
    amazons, pooled = (site.storage.address(tags=cluster.stack.tags) for _ in range(2))
    site.services.ec2.records[pooled]["PublicIpv4Pool"] = "ipv4pool-ec2-0123456789abcdef0"
    cluster.delete()

    assert {each["resource"]: each["monthly_usd"] for each in leftovers(as_json("scan"))} == {
        amazons: 3.65,
        pooled: None,
    }


def test_a_row_of_waste_names_its_cluster_once(site, cli):
    abandon(site)

    rows = [line.split()[1:] for line in cli("scan").stdout.splitlines() if line.strip().startswith("$")]

    assert [RULE, "old"] in rows


@pytest.mark.parametrize("option", [("--cluster", "old"), ("--platform", "parallelcluster"), ("--owner", "lab")])
def test_options_narrow_to_a_cluster_that_has_gone(site, operated, ask, option):
    abandon(site)
    site.launch(tags={"aws:pcs:cluster-id": "pcs_0123456789", "Owner": "ml"}, age=DAY)
    operated().run()

    for command in ("scan", "status"):
        assert places(ask(command, *option)) == [("parallelcluster", "old", "old")]


@pytest.mark.parametrize("match", ["name: old", "tags: {Owner: lab}"])
def test_an_exemption_goes_by_its_former_cluster_and_its_own_tags(site, as_json, match):
    abandon(site)
    abandon(site, "other", tags={"Owner": "ml"})

    found = as_json("scan", policy=f"exemptions: [{{match: {{{match}}}, rules: [{RULE}], reason: kept}}]")
    assert ([each["cluster"] for each in found.exempt], places(found)[0][1]) == (["old"], "other")


def test_a_region_that_leaves_the_policy_is_unchecked(aws, deploy):
    abandon(aws.site(region="eu-west-1"))
    stack = deploy("regions: [us-east-1, eu-west-1]")
    stack.run()
    stack.redeploy("")
    stack.run()

    assert endings(stack) == ["unchecked"]


def test_an_account_that_cannot_be_entered_closes_nothing(aws, site, deploy):
    abandon(site)
    stack = deploy()
    stack.run()
    aws.fail("sts", "AssumeRole", "AccessDenied")
    stack.redeploy("")
    stack.tick(60)

    assert endings(stack) == [None]


def test_an_empty_account_takes_seven_calls_a_region_an_hour(aws, deploy):
    deploy().run(12)

    calls = [call for call in aws.calls if call.service in ("ec2", "fsx", "efs") or "Training" in call.operation]
    assert len(calls) == 7


def test_live_clusters_are_only_read_for_a_candidate(aws, site, as_json):
    site.storage.managed(site.parallelcluster("lab"), age=DAY)
    abandon(site)
    as_json("scan")

    assert sum(call.operation == "GetObject" for call in aws.calls) == 1


@pytest.mark.parametrize("service", ["fsx", "efs"])
def test_a_denied_listing_is_named_and_harms_nothing_else(aws, site, deploy, as_json, service):
    site.pcs("research")
    (node,) = abandon(site, count=1)
    aws.fail(service, "DescribeFileSystems", "AccessDeniedException")
    stack = deploy()
    stack.run(4)
    node.terminate()
    stack.tick(60)

    assert stack.messages() == []
    assert endings(stack) == ["deleted"]
    assert [(gap.cluster, gap.section) for gap in stack.report().unread] == [("", f"leftover-{service}")]
    assert [(each.unread, each.hides_rolls) for each in stack.store.schedules()] == [(False, False)] * 2
    assert as_json("scan", "--rule", "tags.*").unread == []

    aws.heal()
    stack.run()
    assert stack.findings("coverage.unread") == []


@pytest.mark.parametrize("service", ["fsx", "efs", "sagemaker"])
@pytest.mark.parametrize(("region", "code"), [("sa-west-1", 0), ("us-east-1", 3)])
def test_a_service_out_of_reach_is_absent_only_in_a_region_that_may_lack_it(aws, as_json, service, region, code):
    aws.fail(service, "*", "EndpointConnectionError")

    assert as_json("scan", policy=f"regions: [{region}]").code == code


def test_the_regions_that_have_every_service_have_them_in_botocore():
    for service in ("fsx", "efs", "sagemaker"):
        partitions = (Session().get_available_regions(service, each) for each in ("aws", "aws-cn", "aws-us-gov"))
        assert set().union(*partitions) >= regions.ESTABLISHED


def test_a_region_without_training_plans_is_no_failure(aws, as_json):
    aws.fail("sagemaker", "ListTrainingPlans", "UnknownOperationException")

    assert as_json("scan").code == 0
