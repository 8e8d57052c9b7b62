"""Recovered means seen healthy."""

import json
from contextlib import suppress

import pytest

from hpc_warden_standin import ACCOUNT, events, slurm, slurm_probe

FAR = "eu-west-1"


@pytest.fixture
def endings(aws):
    """How each of a rule's findings has closed, from the events."""

    def of(rule):
        sent = (call for call in aws.calls if call.operation == "PutEvents" and not call.error)
        details = (json.loads(entry["Detail"]) for call in sent for entry in call.params["Entries"])
        return [
            (detail["finding"]["resource"], detail["ending"])
            for detail in details
            if detail["finding"]["rule"] == rule and detail["ending"]
        ]

    return of


def gists(stack):
    return [message.gist for message in stack.messages()]


def fall_silent(cluster):
    for alarm in ("Health", "Cpu", "Mem", "Disk", "ClustermgtdHeartbeat"):
        cluster.set_alarm(alarm, "INSUFFICIENT_DATA")


def test_a_head_node_in_alarm_that_is_terminated_is_critical_and_never_recovered(site, deploy, as_json):
    cluster, stack = site.parallelcluster("lab"), deploy()
    cluster.set_alarm("Disk")
    stack.run()

    cluster.head.terminate()
    fall_silent(cluster)
    stack.run(2)
    # By now EC2 has forgotten the instance.
    stack.tick(180)

    assert gists(stack) == ["WARNING: lab: health.alarm", "CRITICAL: lab: health.head-node"]
    assert "gone" in stack.messages()[-1].body
    assert (as_json("scan").code, as_json("scan").rules) == (1, [("health.head-node", "lab")])


def test_a_head_node_that_is_stopped_under_a_running_fleet_is_a_failure_until_it_runs(site, deploy):
    cluster, stack = site.parallelcluster("lab"), deploy()
    cluster.head.stop()
    stack.run()
    cluster.head.start()
    stack.run()

    assert gists(stack) == ["CRITICAL: lab: health.head-node", "RECOVERED: lab: health.head-node"]
    assert f"aws ec2 start-instances --instance-ids {cluster.head.id}" in stack.messages()[0].body


@pytest.mark.parametrize("unread", [None, ("ec2", "DescribeInstances")])
def test_a_cluster_that_is_parked_pages_nobody(aws, site, deploy, unread):
    cluster = site.parallelcluster("lab", fleet="STOPPED")
    cluster.head.stop()
    cluster.set_alarm("ClustermgtdHeartbeat")
    stack = deploy()
    if unread:
        aws.fail(*unread, "RequestLimitExceeded")

    stack.run(2)

    assert (stack.messages(), stack.findings("health.")) == ([], [])


def test_a_head_node_that_has_lost_its_tags_is_not_gone(site, as_json):
    site.parallelcluster("lab").head.tags.clear()

    assert as_json("scan").rules == []


def test_an_alarm_with_no_data_is_not_over(site, deploy, endings):
    cluster, stack = site.parallelcluster("lab"), deploy()
    cluster.set_alarm("Disk")
    stack.run()

    cluster.set_alarm("Disk", "INSUFFICIENT_DATA")
    stack.run(2)
    silent = endings("health.alarm")
    cluster.set_alarm("Disk", "OK")
    stack.run()

    assert (silent, endings("health.alarm")) == ([], [("lab", "recovered")])


def test_an_alarm_that_is_deleted_is_unchecked(site, deploy, endings):
    cluster, stack = site.parallelcluster("lab"), deploy()
    name = cluster.set_alarm("Disk")
    stack.run()

    del site.services.cloudwatch.alarms[name]
    stack.run()

    assert endings("health.alarm") == [("lab", "unchecked")]


def test_a_head_nodes_deprecated_ami_stays_while_the_instances_are_unread(aws, site, deploy, endings):
    cluster = site.parallelcluster("lab", image=site.parallelcluster_image(deprecated_in=-60))
    # Only the running head node then shows which AMI it has.
    cluster.update_config(cluster.config | {"Image": {"Os": "alinux2023"}})
    stack = deploy()
    stack.run()

    aws.fail("ec2", "DescribeInstances", "RequestLimitExceeded")
    stack.run(2)

    assert (len(stack.findings("versions.image")), endings("versions.image")) == (1, [])


def test_a_group_with_a_lost_dependency_that_is_deleted_is_closed_and_not_recovered(site, deploy):
    group = site.pcs("research").group("gpu", capacity_block=site.capacity_block("expired"))
    stack = deploy()
    stack.run()

    group.set_status("DELETING")
    stack.run()
    group.delete()
    stack.run()

    assert gists(stack) == ["CRITICAL: research/gpu: health.dependency", "CLOSED: research/gpu: health.dependency"]
    assert "no longer exists" in stack.messages()[-1].body


def test_every_finding_on_a_deleted_group_closes_as_deleted_though_a_queue_has_its_name(site, deploy, endings):
    cluster = site.pcs("research", tags={"Owner": "lab"})
    cluster.queue("gpu", [cluster.group("cpu", tags={"Owner": "lab"})], tags={"Owner": "lab"})
    group = cluster.group("gpu", instance_type="m4.large", image=site.pcs_image(deprecated_in=-60))
    group.launch()
    stack = deploy("tags: {Owner: }\nversions: {banned_instance_families: [m4]}", duties=[])
    stack.run()
    rules = [finding.rule for finding in stack.findings() if finding.resource == "gpu"]

    group.nodes[0].terminate()
    group.delete()
    stack.run()

    assert sorted(set(rules)) == ["mappings.orphan-group", "tags.missing", "versions.image", "versions.instance-family"]
    assert {ending for rule in rules for _, ending in endings(rule)} == {"deleted"}
    assert [finding for finding in stack.findings() if finding.resource == "gpu"] == []


def test_a_stuck_update_that_fails_has_not_recovered(site, deploy, endings):
    group, stack = site.pcs("research").group("login", minimum=1, maximum=1), deploy()
    group.set_status("UPDATING")
    stack.run()
    stack.tick(40)

    group.set_status("UPDATE_FAILED")
    stack.run()

    assert endings("health.stuck") == [("login", "superseded")]
    assert gists(stack) == ["WARNING: research/login: health.stuck", "CRITICAL: research/login: health.failed"]


def test_a_failed_hyperpod_node_has_not_recovered_until_it_runs(site, deploy, endings):
    pod, stack = site.hyperpod("train", groups={"gpu": {"count": 2}}), deploy()
    node = pod.nodes["gpu"][0]
    pod.set_node(node, "Failure")
    stack.run()

    pod.set_node(node, "Pending")
    stack.run()
    pending = endings("health.nodes")
    pod.set_node(node, "Running")
    stack.run()

    assert (pending, endings("health.nodes")) == ([], [("gpu", "recovered")])


@pytest.mark.parametrize("reason", ["MISCONFIGURATION:JOB_RESOURCE_REQUIREMENT - too large", None])
def test_a_stuck_batch_job_stays_stuck_when_its_queue_loses_its_environments(site, deploy, endings, reason):
    queue = site.batch.queue("genomics", [site.batch.environment("spot")])
    queue.job("RUNNABLE", reason=reason, age=7200)
    stack = deploy()
    stack.run()

    queue.set_environments([])
    queue.job("RUNNING")
    stack.run(2)

    assert (len(stack.findings("health.jobs-stuck")), endings("health.jobs-stuck")) == (1, [])


def test_an_unreadable_region_that_leaves_the_policy_is_unchecked(aws, deploy, endings):
    aws.fail("pcs", "ListClusters", "AccessDeniedException", region=FAR)
    stack = deploy(f"regions: [us-east-1, {FAR}]")
    stack.run()

    stack.redeploy("regions: [us-east-1]")
    stack.run()

    assert endings("coverage.unread") == [(ACCOUNT, "unchecked")]


def test_an_unreadable_region_that_is_read_again_has_recovered(aws, deploy, endings):
    aws.fail("pcs", "ListClusters", "AccessDeniedException", region=FAR)
    stack = deploy(f"regions: [us-east-1, {FAR}]")
    stack.run()

    aws.heal()
    stack.run()

    assert endings("coverage.unread") == [(ACCOUNT, "recovered")]


@pytest.mark.parametrize(
    ("rule", "before", "after"),
    [
        ("mappings.drift", "clusters: [{queues: {batch: [gpu]}}]", ""),
        ("mappings.missing-queue", "clusters: [{queues: {debug: [cpu]}}]", ""),
        ("mappings.unknown-group", "clusters: [{queues: {batch: [cpuu]}}]", ""),
        ("versions.image", "clusters: [{images: {cpu: ami-0123456789abcdef0}}]", ""),
        ("versions.slurm", "versions: {slurm: {exact: 25.11}}", ""),
        ("versions.instance-family", "versions: {banned_instance_families: [c7i]}", ""),
        (
            "versions.instance-family",
            "versions: {banned_instance_families: [c7i]}",
            "versions: {banned_instance_families: [m4]}",
        ),
        ("tags.missing", "tags: {Owner: }", ""),
        ("tags.missing", "tags: {Owner: }", "tags: {Project: {required: false}}"),
    ],
)
def test_what_leaves_the_policy_is_unchecked(site, deploy, endings, rule, before, after):
    cluster = site.pcs("research")
    cluster.queue("batch", [cluster.group("cpu")])
    cluster.group("gpu", instance_type="g5.xlarge")
    stack = deploy(before, duties=[])
    stack.run()

    stack.redeploy(after, duties=[])
    stack.run()

    assert [ending for _, ending in endings(rule)] == ["unchecked"]


@pytest.fixture
def untagged_queue(site):
    cluster = site.pcs("research", tags={"CostCenter": "10002"})
    cluster.queue("batch")
    return cluster


COST_CENTER = 'tags: {CostCenter: {pattern: "[0-9]{5}"}}'


@pytest.mark.parametrize("change", [{"CostCenter": "oops"}, {}], ids=["invalid", "removed"])
def test_a_queue_that_still_lacks_a_key_is_not_resolved_by_its_clusters_going_wrong(untagged_queue, deploy, change):
    stack = deploy(COST_CENTER, duties=[])
    stack.run()

    untagged_queue.tags.clear()
    untagged_queue.tags.update(change)
    stack.run()

    assert "batch" in [finding.resource for finding in stack.findings("tags.missing")]


def test_the_scans_page_calls_resolved_only_what_was_seen_healthy(site, untagged_queue, cli):
    def is_resolved():
        return ">Resolved</span><span>" in cli("scan", "--format", "html", policy=COST_CENTER).stdout.replace("\n", "")

    first = is_resolved()
    untagged_queue.tags["CostCenter"] = "oops"
    while_invalid = is_resolved(), is_resolved()
    untagged_queue.tags["CostCenter"] = "10002"

    assert (first, while_invalid, is_resolved()) == (False, (False, False), True)


def test_the_daily_report_does_not_count_what_left_the_policy_as_resolved(untagged_queue, deploy):
    stack = deploy(COST_CENTER, duties=[])
    stack.run()
    stack.invoke("compliance")
    stack.redeploy("", duties=[])
    stack.tick(24 * 60)

    stack.invoke("compliance")

    assert "0 new, 0 resolved" in stack.messages()[-1].body


def test_a_cluster_that_is_being_deleted_is_not_asked_for_tags(site, as_json):
    cluster = site.pcs("research")
    cluster.set_status("DELETING")

    assert as_json("scan", policy="tags: {Owner: }").rules == []


def run_through_an_outage(stack, passes):
    for _ in range(passes):
        with suppress(RuntimeError):
            stack.run()


def test_a_failure_that_came_and_went_while_sns_was_down_is_told_late(aws, site, deploy):
    cluster, stack = site.parallelcluster("lab", fleet="PROTECTED"), deploy()
    aws.fail("sns", "Publish", "AuthorizationError")
    run_through_an_outage(stack, 8)
    cluster.set_fleet("RUNNING")
    run_through_an_outage(stack, 2)

    aws.heal()
    stack.run(3)

    assert gists(stack) == ["CRITICAL (ended): lab: health.protected"]
    # The first pass, at 12:05, found it failing since 12:00.
    assert "began at 2027-01-04 12:00 UTC and ended at 2027-01-04 12:45 UTC" in stack.messages()[0].body
    assert len(stack.messages("WARDEN_CHAT_TOPIC")) == 1


def test_a_spell_that_went_untold_is_not_lost_when_the_failure_comes_back(aws, site, deploy):
    cluster, stack = site.parallelcluster("lab"), deploy()
    aws.fail("sns", "Publish", "AuthorizationError")
    for status in ("PROTECTED", "RUNNING", "PROTECTED"):
        cluster.set_fleet(status)
        run_through_an_outage(stack, 2)

    aws.heal()
    stack.run()

    assert gists(stack) == ["CRITICAL: lab: health.protected"]
    assert "also happened between 2027-01-04 12:05 UTC and 2027-01-04 12:15 UTC" in stack.messages()[0].body


def test_a_gap_that_closes_before_it_is_due_is_never_told(aws, site, deploy):
    site.pcs("research")
    stack = deploy()
    aws.fail("pcs", "ListQueues", "ThrottlingException")
    stack.run(2)

    aws.heal()
    stack.run(2)

    assert stack.messages() == []


@pytest.mark.parametrize("status", ["UPDATING", "UPDATE_FAILED"])
def test_an_ami_that_is_only_asked_for_is_no_recovery(site, deploy, endings, status):
    group = site.pcs("research").group("cpu", image=site.pcs_image(deprecated_in=-60))
    stack = deploy(duties=[])
    stack.run()

    group.record["amiId"] = site.pcs_image()
    group.set_status(status)
    stack.run()
    meanwhile = endings("versions.image")
    group.set_status("ACTIVE")
    stack.run()

    assert (meanwhile, endings("versions.image")) == ([], [("cpu", "recovered")])


def test_a_config_that_is_still_being_applied_is_no_recovery(site, deploy, endings):
    cluster = site.parallelcluster("lab")
    stack = deploy("clusters: [{queues: {debug: [small]}}]", duties=[])
    stack.run()

    debug = {"Name": "debug", "ComputeResources": [{"Name": "small", "InstanceType": "c7i.large"}]}
    cluster.config["Scheduling"]["SlurmQueues"].append(debug)
    cluster.update_config(cluster.config)
    cluster.set_status("UPDATE_IN_PROGRESS")
    stack.run()
    meanwhile = endings("mappings.missing-queue")
    cluster.set_status("UPDATE_COMPLETE")
    stack.run()

    assert (meanwhile, endings("mappings.missing-queue")) == ([], [("debug", "recovered")])


def test_a_hyperpod_group_whose_failed_node_goes_with_it_is_deleted(site, deploy, endings):
    pod, stack = site.hyperpod("train", groups={"gpu": 1}), deploy()
    pod.set_node(pod.nodes["gpu"][0], "Failure")
    stack.run()

    pod.set_group("gpu", Status="Deleting", TargetCount=0, CurrentCount=0)
    site.services.sagemaker.nodes[pod.arn].pop()
    stack.run()
    pod.record["InstanceGroups"].pop()
    stack.run()

    assert endings("health.nodes") == [("gpu", "deleted")]


def test_a_failed_hyperpod_node_has_not_recovered_until_its_replacement_runs(site, deploy, endings):
    pod, stack = site.hyperpod("train", groups={"gpu": 1}), deploy()
    pod.set_node(pod.nodes["gpu"][0], "Failure")
    stack.run()

    site.services.sagemaker.nodes[pod.arn][-1]["InstanceId"] = new = "i-0123456789abcdef0"
    pod.set_node(new, "Pending")
    stack.run()
    meanwhile = endings("health.nodes")
    pod.set_node(new, "Running")
    stack.run()

    assert (meanwhile, endings("health.nodes")) == ([], [("gpu", "recovered")])


def test_a_hyperpod_node_that_runs_again_has_recovered_though_its_group_is_filling(site, deploy, endings):
    pod, stack = site.hyperpod("train", groups={"gpu": {"count": 1, "target": 4}}), deploy()
    for status in ("Failure", "Running"):
        pod.set_node(pod.nodes["gpu"][0], status)
        stack.run()

    assert endings("health.nodes") == [("gpu", "recovered")]


def test_a_degraded_hyperpod_group_has_not_recovered_until_it_has_its_nodes(site, deploy):
    pod, stack = site.hyperpod("train", groups={"gpu": {"count": 1, "target": 4, "Status": "Degraded"}}), deploy()
    stack.run()

    pod.set_group("gpu", Status="InService")
    stack.run()
    meanwhile = gists(stack)
    pod.set_group("gpu", CurrentCount=4)
    stack.run()

    assert meanwhile == ["WARNING: train/gpu: health.degraded"]
    assert gists(stack) == [*meanwhile, "RECOVERED: train/gpu: health.degraded"]


def test_a_hyperpod_node_that_was_reported_sick_and_then_fails_has_not_subsided(site, deploy, endings):
    pod, stack = site.hyperpod("train", groups={"gpu": 1}), deploy()
    stack.put(events.hyperpod_node_health(pod, pod.nodes["gpu"][0], reason="Xid 79"))

    pod.set_node(pod.nodes["gpu"][0], "Failure")
    stack.run(2)

    assert endings("health.nodes") == [("train", "superseded")]


def test_a_blocked_batch_job_that_loses_its_reason_is_stuck_until_it_starts(site, deploy, endings):
    queue = site.batch.queue("genomics", [site.batch.environment("spot")])
    job = queue.job("RUNNABLE", reason="CAPACITY:INSUFFICIENT_INSTANCE_CAPACITY - none", age=600)
    queue.job("RUNNABLE", age=60)
    stack = deploy()
    stack.run()

    del job.record["statusReason"]
    stack.run()
    meanwhile = endings("health.jobs-stuck")
    job.record["status"] = "RUNNING"
    stack.run()

    assert (meanwhile, endings("health.jobs-stuck")) == ([], [("genomics", "recovered")])


def test_a_node_that_pcs_cannot_terminate_stays_while_it_lives(site, deploy, endings):
    cluster = site.pcs("research")
    cluster.deliver_logs()
    group, stack = cluster.group("cpu"), deploy()
    [node] = group.launch()
    group.log_scaling("TERMINATE_FAILED", "EC2_OPERATION_NOT_PERMITTED", instance_id=node.id)
    stack.run()

    stack.tick(70)
    meanwhile = endings("health.nodes")
    node.terminate()
    stack.run()

    assert (meanwhile, endings("health.nodes")) == ([], [("cpu", "subsided")])


def test_a_head_nodes_deprecated_ami_is_not_mended_by_losing_its_tags_or_its_life(site, deploy, endings):
    cluster = site.parallelcluster("lab", image=site.parallelcluster_image(deprecated_in=-60))
    cluster.update_config(cluster.config | {"Image": {"Os": "alinux2023"}})
    stack = deploy(duties=[])
    stack.run()

    cluster.head.tags.clear()
    stack.run()
    untagged = endings("versions.image")
    cluster.head.terminate()
    stack.run()

    assert (untagged, endings("versions.image")) == ([], [("lab", "unchecked")])


def test_an_ami_that_does_not_say_which_slurm_it_has_is_no_recovery(site, deploy, endings):
    group = site.pcs("research").group("cpu", image=site.pcs_image("23.11"))
    stack = deploy(duties=[])
    stack.run()

    group.record["amiId"] = site.image()
    stack.run()

    assert endings("versions.image") == [("cpu", "unchecked")]


def test_a_group_that_goes_back_to_the_default_ami_does_not_have_the_approved_one(site, deploy, endings):
    pod = site.hyperpod("train", groups={"gpu": {"CurrentImageId": site.image()}})
    stack = deploy(f"clusters: [{{images: {{gpu: {site.image()}}}}}]", duties=[])
    stack.run()

    pod.set_group("gpu", CurrentImageId="default")
    stack.run()

    assert endings("versions.image") == [("gpu", "unchecked")]
    assert "gpu" in [finding.resource for finding in stack.findings("versions.unverified")]


def test_queues_that_are_declared_for_a_cluster_that_has_none_fail_the_plan(site, cli):
    site.hyperpod("train", eks=True)

    result = cli("plan", policy="clusters: [{match: {name: train}, queues: {dev: [workers]}}]")

    assert (result.exit_code, "coverage.unmatched" in result.stdout) == (1, True)


@pytest.fixture
def probed(site):
    """A PCS cluster with nodes cpu-1 and cpu-2 in queue batch, and its slurmrestd as `server`."""
    with slurm.served() as server:
        cluster = server.attach(site.pcs("research", rest_port=server.port))
        cluster.server, cluster.cpu = server, cluster.group("cpu", maximum=2)
        cluster.batch = cluster.queue("batch", [cluster.cpu])
        slurm_probe.deploy(cluster)
        yield cluster


def test_a_slurm_node_that_is_deleted_with_its_group_has_not_recovered(probed, deploy, endings):
    probed.group("gpu", maximum=1)
    probed.server.node("cpu-1", "DOWN", "bad memory")
    stack = deploy(duties=[])
    stack.run()

    probed.batch.set_groups([])
    probed.cpu.delete()
    probed.server._nodes.clear()
    stack.run()

    assert endings("health.nodes") == [("research", "deleted")]


@pytest.mark.parametrize("reason", ["JobHeldAdmin", "ReqNodeNotAvail"])
def test_a_stuck_slurm_job_that_still_cannot_start_has_not_recovered(probed, deploy, endings, reason):
    stack, seen = deploy(duties=[]), []
    for each in ("BadConstraints", reason, "Priority"):
        probed.server.job(1, "batch", "PENDING", each)
        stack.run()
        seen.append(endings("health.jobs-stuck"))

    assert seen == [[], [], [("batch", "recovered")]]


def test_slurm_is_still_read_after_an_update_of_the_cluster_has_failed(probed, deploy, endings):
    probed.server.node("cpu-1", "DOWN", "bad memory")
    stack = deploy(duties=[])
    stack.run()

    probed.set_status("UPDATE_FAILED")
    probed.server.node("cpu-1", "IDLE")
    stack.run()

    assert endings("health.nodes") == [("research", "recovered")]


def test_a_scan_that_could_not_ask_slurm_during_an_update_says_so(probed, as_json):
    probed.server.node("cpu-1", "DOWN", "bad memory")
    probed.set_status("UPDATING")

    result = as_json("scan", "--slurm")

    assert (result.code, [gap["section"] for gap in result.unread]) == (3, ["slurm"])


def test_a_gap_has_not_recovered_while_one_of_its_sections_is_yet_to_be_tried(aws, probed, deploy, endings):
    probed.server.replies["nodes/"] = 500, b""
    aws.fail("pcs", "ListQueues", "AccessDeniedException")
    stack = deploy(duties=[])
    stack.run()

    probed.set_status("UPDATING")
    stack.run()
    aws.heal()
    stack.run()

    assert endings("coverage.unread") == []
