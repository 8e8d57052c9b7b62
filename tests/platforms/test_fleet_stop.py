import pytest

from hpc_warden.engine.undo import reversal, undo
from hpc_warden.runtime import runtime
from hpc_warden_standin import events

STOP = "versions: {stop_idle_fleets_after: 2027-01-03}\n"


def window(day):
    return f'window: {{days: [{day}], start: "11:00", hours: 4}}'


def exemption(until):
    return f'exemptions: [{{rules: ["versions.*"], reason: Grant, until: {until}}}]'


@pytest.fixture
def old(site):
    return site.parallelcluster("old", version="3.15.0", login_nodes=1)


@pytest.fixture
def noticed(deploy):
    """A stack that told the owners a day ago, so that it is now Tuesday the 5th."""

    def start(policy, **options):
        stack = deploy(policy, **options)
        stack.run()
        stack.wait(86400)
        return stack

    return start


@pytest.mark.parametrize("version", ["3.15.0", "3.1.5"])
def test_an_idle_fleet_is_stopped_once_and_a_later_read_confirms_it(site, noticed, version):
    cluster = site.parallelcluster("old", version=version, login_nodes=1)
    cluster.launch(age=7200)[0].terminate()
    stack = noticed(STOP)

    stack.run(3)

    assert cluster.fleet == "STOP_REQUESTED"
    assert [(c.operation, c.role.rpartition("-")[2]) for c in stack.estate_writes] == [("UpdateItem", "versions")]
    assert [entry.change.state for entry in stack.store.history()] == ["applied"]


@pytest.mark.parametrize(
    ("policy", "stops"),
    [
        ("", False),
        ("versions: {stop_idle_fleets_after: 2027-01-05}", False),
        (STOP + window("tue"), True),
        (STOP + window("wed"), False),
        (STOP + exemption("2027-01-03"), True),
        (STOP + exemption("2027-01-05"), False),
        (STOP + "limits: {changes_per_hour: 1}", True),
        ("versions: {stop_idle_fleets_after: 2027-01-03, parallelcluster: {minimum: 3.15.0}}", False),
        ("versions: {stop_idle_fleets_after: 2027-01-03, parallelcluster: {exact: 3.14.0}}", False),
        ("versions: {stop_idle_fleets_after: 2027-01-03, parallelcluster: {exact: 3.15.1}}", True),
    ],
)
def test_the_policy_decides_whether_a_fleet_is_stopped(old, noticed, policy, stops):
    noticed(policy).run()

    assert old.fleet == ("STOP_REQUESTED" if stops else "RUNNING")


def test_no_fleet_is_stopped_without_the_duty(old, noticed):
    stack = noticed(STOP, duties=["tags", "mappings"])

    stack.run()

    assert (old.fleet, stack.estate_writes) == ("RUNNING", [])


def test_the_budget_holds_the_second_fleet_for_an_hour(site, old, noticed):
    other = site.parallelcluster("other", version="3.15.0")
    stack = noticed(STOP + "limits: {changes_per_hour: 1}")

    stack.run(2)
    within = sorted([old.fleet, other.fleet])
    stack.tick(60)

    assert within == ["RUNNING", "STOP_REQUESTED"]
    assert old.fleet == other.fleet == "STOP_REQUESTED"


@pytest.mark.parametrize("state", ["pending", "running"])
def test_a_fleet_with_a_compute_node_is_left_running_until_it_ends(old, clock, as_json, state):
    [node] = old.launch(state=state, age=7200)

    [held] = as_json("apply", "--yes", policy=STOP).changes
    busy = old.fleet
    node.terminate()
    clock.shift(3 * 3600 + 60)
    [applied] = as_json("apply", "--yes").changes

    assert (busy, held["state"], held["reason"]) == ("RUNNING", "held", "the fleet has 1 compute node")
    assert (old.fleet, applied["state"]) == ("STOP_REQUESTED", "applied")


def test_a_node_that_appears_between_plan_and_write_keeps_the_fleet_running(old, noticed, just_before):
    stack = noticed(STOP)
    just_before(lambda call: call.params.get("RoleArn", "").endswith("-versions"), old.launch)

    stack.run(2)

    assert (old.fleet, stack.estate_writes) == ("RUNNING", [])
    assert [message.attributes["rule"] for message in stack.messages()] == ["versions.deadline"]
    assert [entry.change.reason for entry in stack.store.history()] == ["a compute node has just started"]


def test_a_head_node_that_stops_between_plan_and_write_keeps_the_fleet_running(old, noticed, just_before):
    stack = noticed(STOP)
    just_before(lambda call: call.params.get("RoleArn", "").endswith("-versions"), old.head.stop)

    stack.run(2)

    assert (old.fleet, stack.estate_writes) == ("RUNNING", [])
    assert [entry.change.reason for entry in stack.store.history()] == ["the head node has just stopped running"]


def test_a_status_that_changes_under_the_write_is_not_overwritten(old, noticed, just_before):
    stack = noticed(STOP)
    just_before(lambda call: call.operation == "UpdateItem", lambda: old.set_fleet("PROTECTED"))

    stack.run()

    assert old.fleet == "PROTECTED"
    assert [entry.refused for entry in stack.store.history()] == [True]


@pytest.mark.parametrize("fleet", ["PROTECTED", "STARTING", "START_REQUESTED", "STOPPED"])
def test_only_a_running_fleet_is_stopped(old, as_json, fleet):
    old.set_fleet(fleet)

    assert (as_json("apply", "--yes", policy=STOP).changes, old.fleet) == ([], fleet)


@pytest.mark.parametrize(
    ("status", "stops"),
    [
        ("UPDATE_ROLLBACK_COMPLETE", True),
        ("UPDATE_IN_PROGRESS", False),
        ("UPDATE_ROLLBACK_IN_PROGRESS", False),
        ("UPDATE_ROLLBACK_FAILED", False),
        ("SOMETHING_NEW", False),
    ],
)
def test_only_a_working_clusters_fleet_is_stopped(old, cli, status, stops):
    old.set_status(status)

    cli("apply", "--yes", policy=STOP)

    assert old.fleet == ("STOP_REQUESTED" if stops else "RUNNING")


@pytest.mark.parametrize("reads", [0, 1])
def test_nodes_that_cannot_be_read_are_not_taken_for_none(old, aws, noticed, reads):
    stack = noticed(STOP)
    aws.fail("ec2", "DescribeInstances", "UnauthorizedOperation", after=reads)

    stack.run()

    assert (old.fleet, stack.estate_writes) == ("RUNNING", [])


def test_a_fleet_that_someone_keeps_restarting_is_left_alone_after_the_fourth_time(old, noticed):
    stack = noticed(STOP)

    for _ in range(5):
        stack.run(2)
        old.set_fleet("RUNNING")
        stack.run()
        stack.wait(86400)

    assert (old.fleet, len(stack.estate_writes)) == ("RUNNING", 4)
    assert stack.findings("guard.fight")


def test_undo_restarts_the_fleet_and_it_stays_running(old, noticed):
    stack = noticed(STOP)
    stack.run()
    old.set_fleet("STOPPED")
    stack.run()
    [entry], warden = stack.store.history(), runtime().warden

    undo(warden, entry, reversal(warden, entry, entry.at + 300), entry.at + 300)
    requested = old.fleet
    old.set_fleet("RUNNING")
    stack.run(2)

    assert (requested, old.fleet) == ("START_REQUESTED", "RUNNING")


def held_for(as_json):
    [change] = as_json("apply", "--yes", policy=STOP).changes
    assert change["state"] == "held"
    return change["reason"]


def test_a_fleet_with_static_nodes_is_left_running_while_its_node_is_being_replaced(site, as_json):
    cluster = site.parallelcluster("old", version="3.15.0", queues={"batch": {"cpu": {"MinCount": 1}}})

    assert held_for(as_json) == "the fleet has static nodes, in batch/cpu"
    assert cluster.fleet == "RUNNING"


@pytest.mark.parametrize(("minutes", "stops"), [(10, False), (175, False), (185, True)])
@pytest.mark.parametrize("what", ["launch failed", "fleet failed", "node ended"])
def test_a_fleet_is_idle_only_after_three_hours_with_no_node_and_no_attempt(old, clock, cli, what, minutes, stops):
    if what == "node ended":
        old.launch(age=86400)[0].terminate()
    else:
        old.fail_launch(operation="RunInstances" if what == "launch failed" else "CreateFleet")
    clock.shift(minutes * 60)

    cli("apply", "--yes", policy=STOP)

    assert old.fleet == ("STOP_REQUESTED" if stops else "RUNNING")


def test_a_failed_launch_that_only_its_event_has_told_of_keeps_the_fleet_running(site, old, noticed):
    stack = noticed(STOP, duties=[])
    stack.run()
    stack.put(events.launch_failure(site, template="old-batch-cpu"))
    stack.redeploy(STOP)

    stack.run(2)

    assert old.fleet == "RUNNING"


def test_a_history_that_cannot_be_read_proves_nothing(old, aws, as_json):
    aws.fail("cloudtrail", "LookupEvents", "AccessDeniedException")

    result = as_json("apply", "--yes", policy=STOP)

    assert (old.fleet, result.code, [gap["section"] for gap in result.unread]) == ("RUNNING", 3, ["launch-history"])


def test_a_history_with_no_call_by_the_head_node_proves_nothing(old, aws, as_json):
    aws.switches.cloudtrail_lag_seconds = 86400

    assert "nothing proves it idle" in held_for(as_json)


def test_a_fleet_whose_head_node_is_stopped_is_left_alone(old, as_json):
    old.head.stop()

    assert "head node" in held_for(as_json)


def test_no_stop_is_even_planned_without_a_read_of_the_nodes(old, aws, as_json):
    aws.fail("ec2", "DescribeInstances", "UnauthorizedOperation")

    assert as_json("plan", policy=STOP).changes == []


def test_the_history_is_not_read_for_a_fleet_that_would_stay_anyway(old, aws, cli):
    cli("scan", policy="version: 1")
    old.launch()
    cli("scan", policy=STOP)

    assert [call for call in aws.calls if call.service == "cloudtrail"] == []
