from datetime import UTC, datetime

import pytest

from hpc_warden_standin import events

FAILURES = ["ROLLBACK_COMPLETE", "ROLLBACK_FAILED", "CREATE_FAILED", "DELETE_FAILED", "UPDATE_ROLLBACK_FAILED"]


def gists(stack):
    return [message.gist for message in stack.messages()]


@pytest.mark.parametrize("nested", [False, True])
def test_every_failed_status_carries_its_root_cause(site, aws, as_json, nested):
    statuses = [*FAILURES, "UPDATE_ROLLBACK_COMPLETE"]
    for n, status in enumerate(statuses):
        site.parallelcluster(f"c{n}").fail(f"Root cause {n}", status, nested=nested)
    aws.switches.largest_page = 2

    result = as_json("scan")

    assert result.rules == [("health.failed", f"c{n}") for n in range(len(statuses))]
    for finding in result.findings:
        n = int(finding["cluster"][1:])
        assert finding["summary"].endswith(f"Root cause {n}.")
        assert finding["severity"] == ("critical" if statuses[n] in FAILURES else "warning")


def test_the_events_of_one_failed_create_are_one_message_and_deletion_closes_it(site, deploy):
    cluster, stack = site.parallelcluster("lab"), deploy()

    cluster.fail("Failed to mount EFS", "ROLLBACK_IN_PROGRESS")
    for status in ("ROLLBACK_IN_PROGRESS", "ROLLBACK_COMPLETE"):
        cluster.set_status(status)
        stack.put(events.stack_status(cluster.stack))
        stack.wait(60)
    cluster.delete()
    stack.put(events.stack_status(cluster.stack))

    assert gists(stack) == ["CRITICAL: lab: health.failed", "CLOSED: lab: health.failed"]
    assert "Failed to mount EFS" in stack.messages()[0].body


def test_a_second_failed_update_is_told_with_its_own_cause(site, deploy):
    cluster, stack = site.parallelcluster("lab"), deploy()

    for cause in ("First cause", "Second cause"):
        cluster.fail(cause, "UPDATE_ROLLBACK_COMPLETE", nested=True)
        stack.run(2)

    assert [("First" in m.body, "Second" in m.body) for m in stack.messages()] == [(True, False), (False, True)]


def test_a_nested_stack_that_cloudformation_has_forgotten_leaves_the_parents_reason(site, as_json):
    site.parallelcluster("lab").fail("Gone with its stack", nested=True)
    stacks = site.services.cloudformation.stacks
    for nested in [id_ for id_, stack in stacks.items() if stack.parent]:
        del stacks[nested]

    result = as_json("scan")

    assert "LaunchTemplate" in result.findings[0]["summary"]
    assert result.unread == []


def test_a_failure_is_told_even_if_its_cause_cannot_be_read(site, aws, deploy):
    site.parallelcluster("lab").fail()
    aws.fail("cloudformation", "DescribeStackEvents", "AccessDenied")
    stack = deploy()

    stack.run()
    aws.heal()
    stack.run()

    assert gists(stack) == ["CRITICAL: lab: health.failed"]


def test_an_update_is_stuck_only_after_ninety_minutes(site, deploy):
    site.parallelcluster("lab").set_status("UPDATE_IN_PROGRESS")
    stack = deploy()

    stack.run()
    stack.tick(89)
    early = gists(stack)
    stack.tick(2)

    assert (early, gists(stack)) == ([], ["WARNING: lab: health.stuck"])


@pytest.mark.parametrize(("version", "end"), [("3.16.1", "RUNNING"), ("3.1.5", "STOPPED")])
def test_protected_mode_is_one_critical_message_until_the_fleet_has_left_it(site, deploy, version, end):
    cluster = site.parallelcluster("lab", version=version, fleet="PROTECTED")
    cluster.update_config(cluster.config)
    stack = deploy()

    stack.run(2)
    cluster.set_fleet("STARTING" if end == "RUNNING" else "STOPPING")
    stack.run()
    [message] = stack.messages()
    cluster.set_fleet(end)
    stack.run()

    assert "pcluster update-compute-fleet --cluster-name lab --status START_REQUESTED" in message.body
    closing = "RECOVERED" if end == "RUNNING" else "CLOSED"
    assert gists(stack) == ["CRITICAL: lab: health.protected", f"{closing}: lab: health.protected"]


@pytest.mark.parametrize(
    ("version", "alarm", "severity"),
    [
        ("3.16.1", "Health", "CRITICAL"),
        ("3.16.1", "ClustermgtdHeartbeat", "CRITICAL"),
        ("3.16.1", "Disk", "WARNING"),
        ("3.7.2", "Mem", "WARNING"),
    ],
)
def test_an_alarm_and_its_composite_are_one_message_for_their_own_cluster(site, deploy, version, alarm, severity):
    site.parallelcluster("lab")
    cluster, stack = site.parallelcluster("lab-2", version=version), deploy()

    cluster.set_alarm(alarm)
    firing = [name for name, each in site.services.cloudwatch.alarms.items() if each["StateValue"] == "ALARM"]
    stack.put(*(events.alarm_state(site, name) for name in firing))
    at_once = gists(stack)
    stack.run()
    cluster.set_alarm(alarm, "OK")
    stack.run()

    assert at_once == [f"{severity}: lab-2: health.alarm"]
    assert gists(stack) == [*at_once, "RECOVERED: lab-2: health.alarm"]


@pytest.mark.parametrize("daemon_returns", [True, False])
def test_a_head_node_that_is_started_has_ten_minutes_for_its_first_heartbeat(site, deploy, daemon_returns):
    cluster, stack = site.parallelcluster("lab", fleet="STOPPED"), deploy()
    cluster.head.stop(), cluster.silence_alarms()
    stack.run(2)

    cluster.head.start()
    stack.wait(9 * 60)
    stack.put(events.alarm_state(site, cluster.set_alarm("Health", "OK")))
    within = stack.messages()
    if daemon_returns:
        cluster.set_alarm("ClustermgtdHeartbeat", "OK")
    stack.wait(61)
    stack.put(events.alarm_state(site, cluster.set_alarm("Cpu", "OK")))

    told = [(each.rule, each.severity) for each in stack.findings("health.")]
    assert (within, told) == ([], [] if daemon_returns else [("health.alarm", "critical")])


@pytest.mark.parametrize(
    ("operation", "code", "meaning"),
    [
        ("RunInstances", "InsufficientInstanceCapacity", "no capacity"),
        ("RunInstances", "VcpuLimitExceeded", "quota"),
        ("CreateFleet", "UnfulfillableCapacity", "no capacity"),
        ("CreateFleet", "InvalidParameterCombination", "refused"),
    ],
)
def test_launch_failures_go_to_the_compute_resource_whose_template_they_name(site, deploy, operation, code, meaning):
    site.parallelcluster("lab")
    site.parallelcluster("lab-2", queues={"big-mem": ["r7-i"]})
    stack = deploy()
    stack.run()
    stack.wait(60)

    failures = [events.launch_failure(site, operation, code, template="lab-2-big-mem-r7-i") for _ in range(3)]
    stack.put(*failures, failures[0])
    stack.tick(61)

    assert gists(stack) == [f"{word}: lab-2/big-mem/r7-i: health.launch-failures" for word in ("WARNING", "SUBSIDED")]
    assert "3 launches failed" in stack.messages()[0].body
    assert meaning in stack.messages()[0].body


def test_dry_runs_filled_fleets_and_other_peoples_launches_are_no_failures(site, deploy):
    cluster, stack, ours = site.parallelcluster("lab"), deploy(), "lab-batch-cpu"
    stack.run()

    stack.put(
        events.launch_failure(site, code="DryRunOperation", template=ours),
        events.launch_failure(site, "CreateFleet", template=ours, requested=1, launched=cluster.launch(1)),
        events.launch_failure(site, "CreateFleet", template=ours, requested=2, launched=cluster.launch(2)),
        events.launch_failure(site, template="lab-web-servers"),
        events.launch_failure(site),
    )
    stack.run()
    quiet = gists(stack)
    stack.put(events.launch_failure(site, "CreateFleet", template=ours, requested=3, launched=cluster.launch(2)))
    stack.run()

    assert (quiet, gists(stack)) == ([], ["WARNING: lab/batch/cpu: health.launch-failures"])


def test_a_tagged_launch_failure_without_a_compute_resource_is_the_clusters(site, deploy):
    cluster, stack = site.parallelcluster("lab", login_nodes=1), deploy()
    event = events.launch_failure(site, tags={"Blank": "", **cluster.login_nodes[0].tags})
    del event["detail"]["requestParameters"]["tagSpecificationSet"]["items"][0]["tags"][0]["value"]

    stack.put(event)

    assert gists(stack) == ["WARNING: lab: health.launch-failures"]


def test_launch_failures_are_found_in_the_clusters_metrics_without_a_trail(site, deploy):
    site.parallelcluster("lab")
    point = {"MetricName": "VcpuLimitErrors", "Dimensions": [{"Name": "ClusterName", "Value": "lab"}], "Value": 4}
    point["Timestamp"] = datetime.now(UTC)
    site.client("cloudwatch").put_metric_data(Namespace="ParallelCluster", MetricData=[point])
    stack = deploy()

    stack.run(5)

    assert gists(stack) == ["WARNING: lab: health.launch-failures"]
    assert "4 launches failed" in stack.findings()[0].summary


@pytest.mark.parametrize(
    ("count", "reason", "life", "loops"),
    [
        (3, "Client.InstanceInitiatedShutdown", 300, True),
        (2, "Client.InstanceInitiatedShutdown", 300, False),
        (3, "Client.UserInitiatedShutdown", 900, False),
        (3, "Server.SpotInstanceTermination", 300, False),
    ],
)
def test_nodes_that_die_at_boot_are_a_loop_but_scale_down_and_spot_are_not(site, deploy, count, reason, life, loops):
    cluster, stack = site.parallelcluster("lab"), deploy()

    for _ in range(count):
        cluster.launch(age=life)[0].terminate(reason)
        stack.run()

    assert gists(stack) == ["CRITICAL: lab/batch/cpu: health.boot-loop"] * loops
    assert all(cluster.image in message.body for message in stack.messages())
