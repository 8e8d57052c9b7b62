import json
import time
from pathlib import Path

import pytest

from hpc_warden_standin import events

SAMPLES = Path(__file__).parents[3] / "shared/samples/pcs"
SELF, API, SPOT = "Client.InstanceInitiatedShutdown", "Client.UserInitiatedShutdown", "Server.SpotInstanceTermination"


@pytest.fixture
def cluster(site):
    cluster = site.pcs("research")
    cluster.cpu = cluster.group("cpu")
    cluster.queue("batch", [cluster.cpu])
    return cluster


def health(result):
    return [finding for finding in result.findings if finding["rule"].startswith("health")]


def test_logs_that_are_off_or_go_to_s3_come_with_how_to_turn_them_on(cluster, as_json):
    cluster.deliver_logs("PCS_SCALING_LOGS", to_s3=True)

    (finding,) = as_json("scan").findings

    assert (finding["rule"], finding["severity"]) == ("coverage.logs-off", "info")
    # The log that goes to S3 has its source already.
    assert [finding["remedy"].count(step) for step in ("put-delivery-source", "create-delivery")] == [1, 2]


@pytest.mark.parametrize(
    "unreadable",
    [
        {"outputFormat": "plain"},
        {
            "deliveryDestinationConfiguration": {
                "destinationResourceArn": "arn:aws:logs:eu-west-1:123456789012:log-group:elsewhere:*"
            }
        },
    ],
    ids=["not JSON", "another region"],
)
def test_a_log_that_is_delivered_but_unreadable_says_which_format_and_region_it_needs(
    site, cluster, as_json, unreadable
):
    cluster.deliver_logs("PCS_JOBCOMP_LOGS")
    cluster.deliver_logs("PCS_SCALING_LOGS")
    site.services.logs.destinations[-1] |= unreadable

    (finding,) = as_json("scan").findings

    assert finding["summary"] == (
        "Cluster research does not deliver PCS_SCALING_LOGS as JSON to CloudWatch Logs in its own account and region."
    )


def test_launch_failures_are_one_message_for_each_cause(cluster, deploy):
    for node in (1, 2, 1, 2):
        cluster.cpu.log_scaling(node=node, ec2_error_code="InsufficientInstanceCapacity")
    cluster.cpu.log_scaling("LAUNCH_FAILED", "LIMIT_EXCEEDED", ec2_error_code="VcpuLimitExceeded")
    cluster.cpu.log_scaling("TERMINATED", "SCHEDULER_REQUESTED")
    cluster.cpu.log_scaling("SOMETHING", "NEW")
    stack = deploy()

    stack.run(3)

    assert sorted(message.body.partition("\n")[0] for message in stack.messages()) == [
        "cpu: 1 launch failed in the last hour, because an account quota is used up (VcpuLimitExceeded).",
        "cpu: 2 launches failed in the last hour, because EC2 has no capacity (InsufficientInstanceCapacity).",
    ]
    stack.tick(60)
    assert ["SUBSIDED" in message.subject for message in stack.messages()[2:]] == [True, True]


def test_only_what_is_new_is_read_and_a_late_record_is_not_missed(aws, cluster, deploy):
    cluster.log_job(1, "batch", "COMPLETED")
    stack = deploy("notifications: {failed_jobs: {at_least: 1}}")
    stack.run()
    cluster.log_job(2, "batch", ago=240)

    stack.run()

    starts = [call.params["startTime"] / 1000 for call in aws.calls if call.operation == "FilterLogEvents"]
    assert [round((time.time() - start) / 60) for start in starts] == [365, 15]
    assert [finding.details.jobs for finding in stack.findings("health")] == [("2",)]


@pytest.mark.parametrize(("failures", "messages"), [(4, 0), (5, 1)])
def test_failed_jobs_are_grouped_by_cause_from_a_threshold_on(cluster, deploy, failures, messages):
    for job in range(failures):
        cluster.log_job(job + 1, "batch", "OUT_OF_MEMORY", work_dir="/secret/path")
    for job, state in enumerate(["CANCELLED"] * 6 + ["TIMEOUT"], 100):
        cluster.log_job(job, "batch", state)
    stack = deploy()

    stack.run(2)

    assert ["5 jobs failed in the last six hours: out of memory" in m.body for m in stack.messages()] == [
        True
    ] * messages


def test_a_node_that_pcs_cannot_terminate_is_named_with_the_remedy(cluster, as_json):
    (node,) = cluster.cpu.launch()
    cluster.cpu.log_scaling("TERMINATE_FAILED", "EC2_UNAUTHORIZED_OPERATION", instance_id=node.id)

    (finding,) = health(as_json("scan"))
    node.terminate()

    assert (finding["details"]["nodes"], "AWSPCSManaged" in finding["remedy"]) == ([node.id], True)
    assert health(as_json("scan")) == []


@pytest.mark.parametrize(("failures", "severity"), [(1, "warning"), (3, "critical")])
def test_logged_bootstrap_failures_name_the_group_and_its_ami(cluster, as_json, failures, severity):
    for number in range(failures):
        cluster.cpu.log_scaling("TERMINATED", "BOOTSTRAP_FAILED", instance_id=f"i-{number}")

    (finding,) = health(as_json("scan"))

    assert (finding["rule"], finding["resource"], finding["severity"]) == ("health.boot-loop", "cpu", severity)
    assert cluster.cpu.image in finding["summary"]


@pytest.mark.parametrize(
    ("reason", "minutes", "waves", "static", "loops"),
    [
        (SELF, 10, 3, False, True),
        (SELF, 10, 2, False, False),
        (SELF, 300, 3, False, False),
        (API, 12, 4, False, False),
        (API, 5, 3, False, True),
        (API, 30, 3, True, True),
        (API, 20, 4, False, False),
        (API, 45, 4, False, False),
        (SPOT, 3, 5, False, False),
    ],
)
def test_a_boot_loop_is_seen_from_ec2_alone_and_scale_down_and_spot_are_not(
    site, deploy, reason, minutes, waves, static, loops
):
    group = site.pcs("research").group("cpu", minimum=int(static), maximum=1)
    stack = deploy()

    for _ in range(waves):
        (node,) = group.launch()
        stack.tick(minutes)
        node.terminate(reason)
    stack.run()

    assert [(f.resource, group.image in f.summary) for f in stack.findings("health")] == [("cpu", True)] * loops


def test_many_young_nodes_terminated_together_are_not_a_loop(cluster, as_json):
    for node in cluster.cpu.launch(20, age=60):
        node.terminate(API)

    assert health(as_json("scan")) == []


def test_a_failed_fleet_call_is_reported_for_its_group(site, cluster, deploy):
    stack, (node,) = deploy(), cluster.cpu.launch()
    stack.run()
    stack.wait(31)

    stack.put(events.launch_failure(site, "CreateFleet", tags=node.tags, launched=[node]))
    assert stack.findings("health") == []
    stack.put(events.launch_failure(site, "CreateFleet", tags=node.tags, launched=[node], requested=2))
    stack.tick()

    assert [(f.rule, f.resource) for f in stack.findings("health")] == [("health.launch-failures", "cpu")]


def test_what_launches_need_and_is_gone_is_named(site, cluster, as_json):
    cluster.group("no-group", minimum=1, security_groups=["sg-0123456789abcdef0"])
    cluster.group("no-profile", minimum=1, profile="arn:aws:iam::123456789012:instance-profile/AWSPCS-gone")
    cluster.group("no-template", minimum=1).record["customLaunchTemplate"]["id"] = "lt-0123456789abcdef0"
    cluster.group("expired", minimum=1, capacity_block=site.capacity_block("expired"))
    cluster.group("expiring", minimum=1, capacity_block=site.capacity_block(ends_in=23 * 3600))
    cluster.group("reserved", minimum=1, capacity_block=site.capacity_block(ends_in=25 * 3600))
    site.client("secretsmanager").delete_secret(SecretId=cluster.record["slurmConfiguration"]["authKey"]["secretArn"])

    found = {finding["resource"]: finding for finding in health(as_json("scan"))}

    assert {name: finding["severity"] for name, finding in found.items()} == {
        **dict.fromkeys(("no-group", "no-profile", "expired", "research"), "critical"),
        **dict.fromkeys(("no-template", "expiring", "reserved"), "warning"),
    }
    assert "sg-0123456789abcdef0" in found["no-group"]["summary"]
    assert "restore-secret" in found["research"]["remedy"]


def test_a_launch_failure_names_the_deleted_ami_behind_it(cluster, as_json):
    group = cluster.group("gone", image="ami-0123456789abcdef0")
    group.log_scaling("LAUNCH_FAILED", "LAUNCH_ERROR")

    assert "depends on ami-0123456789abcdef0, which is gone" in health(as_json("scan"))[0]["summary"]


@pytest.mark.skipif(not SAMPLES.exists(), reason="the published samples are not beside the checkout")
def test_awss_published_log_records_read_as_documented(cluster, as_json):
    logs = [
        ("PCS_SCALING_LOGS", "node_lifecycle.log", "scaling"),
        ("PCS_JOBCOMP_LOGS", "jobcomp.log", "job-completion"),
    ]
    for kind, stream, name in logs:
        for line in (SAMPLES / f"{name}-log.jsonl").read_text().splitlines():
            cluster.log(kind, stream, json.loads(line) | {"compute_node_group_id": cluster.cpu.id})

    found = health(as_json("scan", policy="notifications: {failed_jobs: {at_least: 1}}"))

    assert [(f["rule"], f["details"]["nodes"] + f["details"]["jobs"]) for f in found] == [
        ("health.jobs-failed", ["5"]),
        ("health.launch-failures", ["compute-2"]),
    ]


@pytest.mark.parametrize(("logged", "severities"), [(False, ["warning"]), (True, [])])
def test_half_hour_lives_are_only_a_suspicion_and_the_scaling_log_settles_it(cluster, deploy, logged, severities):
    if logged:
        cluster.deliver_logs("PCS_SCALING_LOGS")
    stack = deploy()

    for _ in range(4):
        (node,) = cluster.cpu.launch()
        stack.tick(32)
        node.terminate(API)
    stack.run()

    assert [finding.severity for finding in stack.findings("health")] == severities


def test_a_group_parked_between_capacity_blocks_raises_no_alarm(site, cluster, as_json):
    cluster.group("parked", maximum=0, capacity_block=site.capacity_block("expired"), image="ami-0123456789abcdef0")

    assert as_json("scan").rules == []


def test_the_failed_tasks_of_an_array_keep_their_cause(cluster, as_json):
    for task in range(8):
        cluster.log_job(100 + task, "batch", "OUT_OF_MEMORY", array_job_id=100, array_task_id=task)

    (finding,) = health(as_json("scan"))

    assert "8 jobs failed in the last six hours: array tasks (out of memory)" in finding["summary"]
