"""A quiet pass recalls slow-moving facts. It may confirm that nothing has changed, and do nothing else."""

from collections import Counter
from types import SimpleNamespace

import pytest

from hpc_warden_standin import events

POLICY = "tags: {Owner: }\nclusters: [{queues: {batch: [cpu]}}]"
TAGS = {"Owner": "lab"}
SLOW = ("ListTagsForResource", "GetQueue", "GetComputeNodeGroup", "DescribeTags", "DescribeJobDefinitions")


@pytest.fixture
def quiet(aws, site, deploy):
    cluster = site.pcs("research", tags=TAGS)
    cpu, gpu = cluster.group("cpu", tags=TAGS), cluster.group("gpu", tags=TAGS)
    queue = cluster.queue("batch", [cpu], tags=TAGS)
    cluster.queue("other", [gpu], tags=TAGS)
    [node] = cpu.launch(age=3600)
    stack = deploy(POLICY)
    stack.run(7)

    def calls_of(action):
        start = len(aws.calls)
        action()
        return Counter(call.operation for call in aws.calls[start:])

    assert not calls_of(stack.run).keys() & set(SLOW)
    return SimpleNamespace(stack=stack, cluster=cluster, cpu=cpu, gpu=gpu, queue=queue, node=node, calls_of=calls_of)


def test_slow_moving_facts_are_read_once_an_hour_and_statuses_in_every_pass(quiet):
    calls = quiet.calls_of(lambda: quiet.stack.run(24))

    assert [calls[operation] for operation in SLOW] == [2 * 5, 2 * 2, 2 * 2, 2, 2]
    assert (calls["GetCluster"], calls["ListQueues"], calls["DescribeSecurityGroups"]) == (24, 24, 24)


def test_a_tag_that_goes_with_no_event_is_back_within_the_hour(quiet, site):
    del quiet.gpu.tags["Owner"], site.services.ec2.tags[quiet.node.volume]["Owner"]

    quiet.stack.run(12)

    assert (quiet.gpu.tags.get("Owner"), site.tags(quiet.node.volume).get("Owner")) == ("lab", "lab")


@pytest.mark.parametrize("seconds_after_a_pass", [-5, 5, 100])
def test_an_event_has_everything_read_even_if_a_quiet_pass_has_just_run(quiet, seconds_after_a_pass):
    quiet.stack.wait(300 if seconds_after_a_pass < 0 else seconds_after_a_pass)
    del quiet.gpu.tags["Owner"]
    if seconds_after_a_pass < 0:
        # The event's request is overtaken by the sweep's.
        quiet.stack.invoke("sweep")
    quiet.stack.put(events.pcs_call(quiet.gpu, "UpdateComputeNodeGroup"))

    quiet.stack.tick()

    assert quiet.gpu.tags.get("Owner") == "lab"


def test_a_new_node_gets_its_groups_present_tag_and_not_the_recalled_one(quiet):
    quiet.cpu.tags["Owner"] = "physics"
    [node] = quiet.cpu.launch()

    quiet.stack.run()

    assert node.tags["Owner"] == "physics"
    written = [call.params for call in quiet.stack.estate_writes if node.id in call.params.get("Resources", ())]
    assert [tag["Value"] for each in written for tag in each["Tags"] if tag["Key"] == "Owner"] == ["physics"]


def test_a_failure_is_told_by_the_next_pass_and_to_its_present_owner(quiet):
    quiet.gpu.tags["Owner"] = "physics"
    quiet.gpu.set_status("UPDATE_FAILED", "The subnet is gone.")

    quiet.stack.run()

    message = quiet.stack.messages()[-1]
    assert (message.gist, message.attributes["owner"]) == ("CRITICAL: research/gpu: health.failed", "physics")
    assert "The subnet is gone." in message.body


def test_a_log_that_is_switched_on_is_read_by_the_next_pass(quiet):
    quiet.gpu.log_scaling()

    assert quiet.calls_of(quiet.stack.run)["FilterLogEvents"]


@pytest.mark.parametrize("lost", ["template", "image"])
def test_the_loss_of_what_launches_need_is_found_by_the_next_pass(quiet, site, lost):
    if lost == "template":
        site.client("ec2").delete_launch_template(LaunchTemplateId=quiet.gpu.record["customLaunchTemplate"]["id"])
    else:
        site.client("ec2").deregister_image(ImageId=quiet.gpu.image)
    before = quiet.stack.findings()

    quiet.stack.run()

    assert "gpu" in {finding.resource for finding in quiet.stack.findings() if finding not in before}


def test_an_update_that_began_and_ended_between_two_passes_is_seen_by_its_time(aws, quiet, site):
    quiet.stack.wait(10)
    site.client("pcs").update_queue(
        clusterIdentifier=quiet.cluster.id,
        queueIdentifier=quiet.queue.id,
        computeNodeGroupConfigurations=[{"computeNodeGroupId": quiet.gpu.id}],
    )

    quiet.stack.run()

    assert [finding.resource for finding in quiet.stack.findings("mappings.drift")] == ["batch"]


@pytest.mark.parametrize("platform", ["pcs", "parallelcluster", "hyperpod", "batch"])
def test_a_new_cluster_is_found_by_the_next_pass(quiet, site, platform):
    (site.batch.environment if platform == "batch" else getattr(site, platform))("new")

    quiet.stack.run()

    assert [schedule.target.platform for schedule in quiet.stack.store.schedules()].count(platform) == (
        2 if platform == "pcs" else 1
    )


def test_a_new_policy_has_everything_read(quiet):
    quiet.stack.redeploy(POLICY.replace("Owner: ", "Owner: , Project: "))

    assert quiet.calls_of(quiet.stack.run)["GetQueue"] == 2


def test_a_cluster_whose_amis_decide_other_clusters_rolls_is_always_read(quiet):
    quiet.stack.redeploy(f"clusters: [{{images: {{cpu: {quiet.cpu.image}}}}}]")
    quiet.stack.run(6)

    assert quiet.calls_of(lambda: quiet.stack.run(2))["GetComputeNodeGroup"] == 4
