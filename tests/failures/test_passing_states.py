"""Every state that should pass has a limit, and only what was seen to pass has recovered."""

import time

import msgspec
import pytest

from hpc_warden_standin import events, slurm, slurm_probe
from tests.remedies.commands import faults
from tests.stored import stored_findings


def health(stack):
    return [(each.rule, each.resource) for each in stack.findings("health") if each.severity != "info"]


def endings(stack):
    records = stored_findings(stack.store)
    return [record.ending for record in records if record.closed_at and record.finding.rule.startswith("health")]


def just_after(stack, minutes):
    """The findings once a state has lasted just longer than this. Just before, there must be none."""
    stack.tick(0)
    stack.tick(minutes - 5)
    assert health(stack) == []
    stack.tick(10)
    assert [message.attributes["rule"] for message in stack.messages()] == [rule for rule, _ in health(stack)]
    assert [fault for finding in stack.findings("health") for fault in faults(finding.remedy)] == []
    return health(stack)


@pytest.mark.parametrize(
    ("status", "hours"),
    [
        *(("Pending", 2), ("ShuttingDown", 2), ("SystemUpdating", 4), ("DeepHealthCheckInProgress", 6)),
        *(("AttachInProgress", 1), ("DetachInProgress", 1)),
    ],
)
def test_a_hyperpod_node_that_stays_in_a_passing_state(site, deploy, status, hours):
    cluster, stack = site.hyperpod("train"), deploy()
    node = cluster.nodes["workers"][0]
    cluster.set_node(node, status)

    assert just_after(stack, hours * 60) == [("health.stuck", "workers")]
    cluster.set_node(node, "Running")
    stack.run()
    assert endings(stack) == ["recovered"]


def test_a_stuck_node_that_fails_has_not_recovered(site, deploy):
    cluster, stack = site.hyperpod("train"), deploy()
    cluster.set_node(cluster.nodes["workers"][0], "Pending")
    just_after(stack, 120)

    cluster.set_node(cluster.nodes["workers"][0], "Failure")
    stack.run()

    assert (endings(stack), health(stack)) == (["superseded"], [("health.nodes", "workers")])


def test_nodes_that_pass_through_a_state_in_turn_are_not_stuck(site, deploy):
    cluster, stack = site.hyperpod("train", groups={"workers": 4}), deploy()

    for node in cluster.nodes["workers"]:
        cluster.set_node(node, "Pending")
        stack.run()
        stack.tick(60)
        cluster.set_node(node, "Running")

    assert stack.messages() == []


def test_a_read_that_fails_does_not_restart_the_timer(aws, site, deploy):
    cluster, stack = site.hyperpod("train"), deploy()
    cluster.set_node(cluster.nodes["workers"][0], "Pending")
    stack.run()

    aws.fail("sagemaker", "ListClusterNodes", "AccessDeniedException", times=1)
    stack.tick(100)
    stack.tick(25)

    assert health(stack) == [("health.stuck", "workers")]


def test_thousands_of_waiting_nodes_take_little_room_and_one_that_is_stuck_is_found(site, deploy):
    cluster, stack = site.hyperpod("train", groups={"workers": 2000}), deploy()
    *others, stuck = nodes = site.services.sagemaker.nodes[cluster.arn][1:]
    for node in nodes:
        node["InstanceStatus"] = {"Status": "Pending"}
    stack.run()
    (target,) = (each.target for each in stack.store.schedules() if each.target.name == "train")
    size = len(msgspec.json.encode(stack.store.past(target, time.time()).memory))

    for node in others:
        node["InstanceStatus"] = {"Status": "Running"}
    stack.run()
    stack.tick(125)

    assert size < 30_000
    assert [finding.details.nodes for finding in stack.findings("health")] == [(stuck["InstanceId"],)]


@pytest.mark.parametrize(
    ("members", "hours", "rule"),
    [
        ({"CurrentCount": 1}, 3, "health.degraded"),
        ({"SoftwareUpdateStatus": "InProgress"}, 24, "health.stuck"),
        ({"SoftwareUpdateStatus": "Pending"}, 7 * 24, "health.stuck"),
        ({"TrainingPlanStatus": "Pending"}, 24, "health.stuck"),
    ],
)
def test_a_hyperpod_group_that_stays_on_its_way(site, deploy, members, hours, rule):
    site.hyperpod("train").set_group("workers", **members)

    assert just_after(deploy(), hours * 60) == [(rule, "workers")]


@pytest.mark.parametrize("status", ["START_REQUESTED", "STARTING", "STOP_REQUESTED", "STOPPING"])
def test_a_fleet_that_stays_on_its_way(site, deploy, status):
    cluster, stack = site.parallelcluster("lab", fleet=status), deploy()

    assert just_after(stack, 30) == [("health.stuck", "lab")]
    cluster.set_fleet("RUNNING")
    stack.run()
    assert endings(stack) == ["recovered"]


def test_one_scan_shows_a_stuck_fleet_unless_its_head_node_is_parked(site, clock, as_json):
    site.parallelcluster("lab", fleet="STOP_REQUESTED")
    site.parallelcluster("parked", fleet="STOP_REQUESTED").head.stop()
    clock.shift(3600)

    assert as_json("scan").rules == [("health.stuck", "lab")]


@pytest.mark.parametrize(
    "status",
    ["UPDATE_COMPLETE_CLEANUP_IN_PROGRESS", "UPDATE_ROLLBACK_COMPLETE_CLEANUP_IN_PROGRESS", "REVIEW_IN_PROGRESS"],
)
def test_a_stack_that_stays_in_cleanup_or_review(site, deploy, status):
    site.parallelcluster("lab").set_status(status)
    stack = deploy()

    stack.run()
    stack.tick(95)

    assert ("health.stuck", "lab") in health(stack)


@pytest.fixture(params=["pcs", "parallelcluster"])
def static(request, site):
    """What launches the nodes of a group whose minimum is two, and the group's name."""
    if request.param == "pcs":
        return site.pcs("lab").group("cpu", minimum=2), "cpu"
    return site.parallelcluster("lab", queues={"batch": {"cpu": {"MinCount": 2}}}), "batch/cpu"


def test_a_group_that_stays_below_its_minimum(deploy, static):
    (group, name), stack = static, deploy()
    group.launch()

    assert just_after(stack, 60) == [("health.degraded", name)]
    group.launch()
    stack.run()
    assert endings(stack) == ["recovered"]


def test_a_group_that_is_short_for_a_known_reason_is_not_told_of_twice(site, deploy):
    site.parallelcluster("lab", queues={"batch": {"cpu": {"MinCount": 2}}}, fleet="STOPPED")
    group, stack = site.pcs("research").group("cpu", minimum=2), deploy()

    for _ in range(3):
        group.log_scaling()
        stack.tick(40)

    assert health(stack) == [("health.launch-failures", "cpu")]


def test_a_capacity_block_that_has_not_begun_leaves_no_group_short(site, deploy):
    cluster = site.parallelcluster("lab", queues={"batch": {"cpu": {"MinCount": 2, "MaxCount": 2}}})
    cluster.config["Scheduling"]["SlurmQueues"][0]["CapacityType"] = "CAPACITY_BLOCK"
    cluster.update_config(cluster.config)

    assert just_after(deploy(), 60) == []


@pytest.mark.parametrize("state", ["pending", "stopping", "shutting-down"])
def test_an_instance_that_stays_on_its_way(deploy, static, state):
    (group, name), stack = static, deploy()
    group.launch(2)
    (node,) = group.launch(state="pending")
    if state != "pending":
        node.stop(state=state)

    assert just_after(stack, 60) == [("health.stuck", name)]


@pytest.mark.parametrize(
    ("state", "stuck"),
    [
        *((state, True) for state in ("ALLOCATED+POWERING_UP+NOT_RESPONDING", "IDLE+POWERING_DOWN", "IDLE+COMPLETING")),
        ("DOWN+REBOOT_ISSUED", True),
        *((state, False) for state in ("MIXED+COMPLETING", "ALLOCATED+REBOOT_REQUESTED", "IDLE+MAINTENANCE")),
    ],
)
def test_a_slurm_node_that_stays_in_a_passing_state(site, deploy, state, stuck):
    with slurm.served() as server:
        cluster = server.attach(site.pcs("research", rest_port=server.port))
        cluster.queue("batch", [cluster.group("cpu", maximum=4)])
        slurm_probe.deploy(cluster)
        server.node("cpu-1", state)

        assert just_after(deploy(), 60) == [("health.stuck", "research")] * stuck


def test_the_agents_verdict_stands_until_the_node_is_reported_healthy(site, deploy):
    cluster, stack = site.hyperpod("train"), deploy()
    first, second = cluster.nodes["workers"]
    stack.put(*(events.hyperpod_node_health(cluster, node) for node in (first, second)))

    stack.tick(7 * 60)
    stack.put(events.hyperpod_node_health(cluster, first, "Healthy"))
    stack.run()
    stack.tick(7 * 60)
    still = [finding.details.nodes for finding in stack.findings("health")]
    stack.put(events.hyperpod_node_health(cluster, second, "Healthy"))
    stack.run()

    assert (still, health(stack), len(stack.messages())) == ([(second,)], [], 2)


@pytest.mark.parametrize(("status", "ending"), [("STOPPED", "unchecked"), ("RUNNING", "recovered")])
def test_a_protected_fleet_that_is_stopped_has_not_recovered(site, deploy, status, ending):
    cluster, stack = site.parallelcluster("lab", fleet="PROTECTED"), deploy()
    stack.run()

    cluster.set_fleet(status)
    stack.run()

    assert endings(stack) == [ending]


@pytest.mark.parametrize(("switched_off", "ending"), [(True, "unchecked"), (False, "subsided")])
def test_failures_have_not_subsided_if_their_log_was_switched_off(site, deploy, switched_off, ending):
    group, stack = site.pcs("research").group("cpu"), deploy()
    group.log_scaling()
    group.log_scaling("TERMINATED", "BOOTSTRAP_FAILED", instance_id="i-01")
    group.log_scaling("TERMINATE_FAILED", "EC2_ERROR")
    stack.run()

    if switched_off:
        site.services.logs.deliveries.clear()
    stack.run()
    stack.tick(60)

    assert endings(stack) == [ending] * 3


def test_head_node_alarms_that_stay_without_data(site, deploy):
    cluster, stack = site.parallelcluster("lab"), deploy()
    cluster.set_alarm("Disk", "INSUFFICIENT_DATA")

    assert just_after(stack, 60) == [("health.stuck", "lab")]
    cluster.set_alarm("Disk", "OK")
    stack.run()
    assert endings(stack) == ["recovered"]


def test_the_silence_of_a_parked_head_node_counts_from_its_start(site, deploy):
    cluster, stack = site.parallelcluster("lab", fleet="STOPPED"), deploy()
    cluster.head.stop()
    cluster.silence_alarms()
    stack.tick(180)

    cluster.head.start(), cluster.set_alarm("ClustermgtdHeartbeat", "OK")

    assert just_after(stack, 60) == [("health.stuck", "lab")]
