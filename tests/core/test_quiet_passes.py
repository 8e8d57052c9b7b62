"""A quiet pass recalls slow-moving facts. It may confirm that nothing has changed, and do nothing else."""

import json
import time
import zlib
from base64 import b64encode
from collections import Counter
from types import SimpleNamespace

import pytest

from hpc_warden.platforms.pcs import api
from hpc_warden.runtime import runtime
from hpc_warden.store.rows import Row
from hpc_warden_standin import events
from hpc_warden_standin.builders.pcs import JOB_LOGS, SCALING_LOGS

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


def test_logs_that_move_to_another_group_are_followed_by_the_next_pass(site, quiet):
    for log in (JOB_LOGS, SCALING_LOGS):
        quiet.cluster.deliver_logs(log)
    quiet.stack.run(7)
    for kept in (site.services.logs.sources, site.services.logs.deliveries, site.services.logs.destinations):
        kept.clear()
    for log in (JOB_LOGS, SCALING_LOGS):
        quiet.cluster.deliver_logs(log, log_group="/hpc/new")
    for job in range(6):
        quiet.cluster.log_job(job, "batch")

    quiet.stack.run()

    assert len(quiet.stack.findings("health.jobs-failed")) == 1


def test_a_record_that_lags_behind_the_listing_is_asked_for_again(site, quiet, monkeypatch):
    get_queue, old = api.get_queue, api.get_queue(runtime().warden.access.own, quiet.cluster.id, quiet.queue.id)
    quiet.stack.wait(10)
    site.client("pcs").update_queue(
        clusterIdentifier=quiet.cluster.id,
        queueIdentifier=quiet.queue.id,
        computeNodeGroupConfigurations=[{"computeNodeGroupId": quiet.gpu.id}],
    )
    with monkeypatch.context() as lagging:
        lagging.setattr(api, "get_queue", lambda *asked: old if asked[-1] == old.id else get_queue(*asked))
        quiet.stack.run()

    quiet.stack.run()

    assert len(quiet.stack.findings("mappings.drift")) == 1


def test_the_sweep_asking_twice_is_no_sign_of_a_change(quiet):
    runtime().queue.send([each.target for each in quiet.stack.store.schedules()], time.time(), routine=True)
    quiet.stack.drain()

    assert not quiet.calls_of(quiet.stack.run).keys() & set(SLOW)


def test_what_another_release_recalled_in_another_shape_is_read_afresh(quiet):
    [target] = [each.target for each in quiet.stack.store.schedules() if not each.target.is_account]
    body = json.dumps(b64encode(zlib.compress(b'{"values": []}')).decode())
    quiet.stack.store.rows.write([Row((target.key, "recalled"), body)])

    assert quiet.calls_of(quiet.stack.run)["GetQueue"] == 2


def test_events_do_not_make_a_running_sweep_look_stopped(site, operated, cli):
    stack, first = operated(), site.pcs("first")
    for _ in range(17):
        stack.tick()
    stack.wait(35)

    stack.put(events.pcs_call(first, "TagResource"), events.pcs_call(site.pcs("second"), "CreateCluster"))

    assert cli("status").exit_code == 0


def test_a_target_that_is_slow_to_read_is_read_once_and_whole_in_every_pass(aws, site, deploy, slow):
    environment = site.batch.environment("spot", tags=TAGS)
    queues = [site.batch.queue(f"queue{number:02}", [environment], tags=TAGS) for number in range(15)]
    slow["ListJobs"] = 3.5
    stack = deploy("tags: {Owner: }")
    stack.run(5)
    for queue in queues[-2:]:
        queue.job("RUNNABLE", reason="CAPACITY:INSUFFICIENT_INSTANCE_CAPACITY - None.")
    start = len(aws.calls)

    stack.run()

    assert (len(stack.findings("health.jobs-stuck")), stack.findings("coverage.unread")) == (2, [])
    assert sum(call.operation == "DescribeComputeEnvironments" for call in aws.calls[start:]) == 1


def test_asking_which_stack_owns_each_resource_keeps_to_the_deadline_and_goes_on_later(aws, site, deploy, slow):
    environment = site.batch.environment("spot", tags=TAGS)
    for number in range(20):
        site.batch.queue(f"queue{number:02}", [environment])
    slow["DescribeStackResources"] = 20
    stack, asked = deploy("tags: {Owner: {default: lab}}", duties=[]), []

    for _ in range(3):
        stack.run()
        asked.append(sum(call.operation == "DescribeStackResources" for call in aws.calls))

    assert asked == [10, 20, 20]
