"""Which rules take which events, by ministack's matcher: moto's is a stub."""

import json
import re

import pytest

from tests.deployment.toolchain import ministack
from tests.template.cloudformation import ALL_DUTIES, ROOT, hub, spoke

pytestmark = pytest.mark.xdist_group("routing")

HUB_RULES, SPOKE_RULES = (
    {name: rule for name, rule in stack(ALL_DUTIES).of_type("Events::Rule").items() if "ScheduleExpression" not in rule}
    for stack in (hub, spoke)
)
ROUTES = {
    "batch-job-failed": ["BatchJobs", "BatchJobRule"],
    "batch-queue-blocked": ["BatchJobs", "BatchJobRule"],
    "batch-register-job-definition": ["BatchCalls", "BatchCallRule"],
    "cloudformation-stack-rolled-back": ["StackChanges", "EventRule"],
    "cloudwatch-head-node-alarm": ["HeadNodeAlarms", "EventRule"],
    "ec2-create-fleet-empty": ["LaunchFailures", "EventRule"],
    "ec2-node-running": ["NodeLaunches", "NodeRule"],
    "ec2-run-instances-refused": ["LaunchFailures", "EventRule"],
    "hyperpod-cluster-event": ["HyperPodChanges", "EventRule"],
    "hyperpod-node-health": ["HyperPodChanges", "EventRule"],
    "hyperpod-state-change": ["HyperPodChanges", "EventRule"],
    "pcs-create-queue-refused": ["PcsCalls", "EventRule"],
    "pcs-update-queue": ["PcsCalls", "EventRule"],
}


def example(name, path=None, value=None):
    """The file's event, with the field at a dotted path set, or removed if the value is None."""
    holder = event = json.loads((ROOT / f"events/{name}.json").read_text())
    if path:
        *parents, field = path.split(".")
        for parent in parents:
            holder = holder[parent]
        holder[field] = value
        if value is None:
            del holder[field]
    return event


@pytest.fixture(scope="module")
def cloud(tmp_path_factory):
    with ministack(tmp_path_factory.mktemp("ministack")) as running:
        yield running


@pytest.fixture(scope="module")
def taken_by(cloud):
    client = cloud.client("events")

    def matches(event, rule):
        return client.test_event_pattern(Event=json.dumps(event), EventPattern=json.dumps(rule["EventPattern"]))[
            "Result"
        ]

    return lambda event, rules: [name for name, rule in rules.items() if matches(event, rule)]


def test_every_file_has_a_route_and_every_rule_a_file():
    assert {path.stem for path in ROOT.glob("events/*.json")} == ROUTES.keys()
    assert {rule for route in ROUTES.values() for rule in route} == {*SPOKE_RULES, *HUB_RULES}


@pytest.mark.parametrize("name", ROUTES)
def test_an_event_takes_one_rule_in_the_spoke_and_one_in_the_hub(taken_by, name):
    assert taken_by(example(name), SPOKE_RULES | HUB_RULES) == ROUTES[name]


@pytest.mark.parametrize("name", ROUTES)
def test_the_same_event_from_a_source_that_anyone_can_claim_takes_none(taken_by, name):
    assert taken_by(example(name, "source", "hpc-warden"), SPOKE_RULES | HUB_RULES) == []


@pytest.mark.parametrize(
    ("name", "path", "value"),
    [
        ("cloudwatch-head-node-alarm", "detail.alarmName", "legacy-HeadNode"),
        ("cloudwatch-head-node-alarm", "detail.alarmName", "legacy_DiskAlarm_HeadNode"),
        ("cloudwatch-head-node-alarm", "detail.state.value", "OK"),
        ("ec2-create-fleet-empty", "detail.errorCode", "Client.UnauthorizedOperation"),
        ("hyperpod-cluster-event", "detail.EventDetails.EventLevel", "Warn"),
        ("hyperpod-cluster-event", "detail.EventDetails.EventLevel", None),
        ("pcs-update-queue", "detail.eventName", "UntagResource"),
    ],
)
def test_a_variant_takes_the_same_route(taken_by, name, path, value):
    assert taken_by(example(name, path, value), SPOKE_RULES | HUB_RULES) == ROUTES[name]


@pytest.mark.parametrize(
    ("name", "path", "value"),
    [
        ("batch-job-failed", "detail.status", "SUCCEEDED"),
        ("batch-job-failed", "detail.status", "RUNNABLE"),
        ("batch-register-job-definition", "detail.eventName", "SubmitJob"),
        ("cloudformation-stack-rolled-back", "detail-type", "CloudFormation Resource Status Change"),
        ("cloudwatch-head-node-alarm", "detail.alarmName", "hpc-warden-overdue"),
        ("cloudwatch-head-node-alarm", "detail-type", "CloudWatch Alarm Configuration Change"),
        ("ec2-create-fleet-empty", "detail.errorCode", "Client.DryRunOperation"),
        ("ec2-node-running", "detail.state", "pending"),
        ("ec2-node-running", "detail.state", "terminated"),
        ("ec2-run-instances-refused", "detail.errorCode", None),
        ("ec2-run-instances-refused", "detail.errorCode", "Client.DryRunOperation"),
        ("ec2-run-instances-refused", "detail.eventName", "CreateTags"),
        ("hyperpod-cluster-event", "detail.EventDetails.EventLevel", "Info"),
        ("hyperpod-state-change", "detail-type", "SageMaker Training Job State Change"),
        ("pcs-update-queue", "detail.eventName", "RegisterComputeNodeGroupInstance"),
        ("pcs-update-queue", "detail.eventName", "GetQueue"),
    ],
)
def test_a_near_miss_is_not_forwarded(taken_by, name, path, value):
    assert taken_by(example(name, path, value), SPOKE_RULES) == []


JOB_FIELDS = ["jobId", "jobQueue", "status"]


@pytest.mark.parametrize(
    ("name", "kept"),
    [
        ("batch-job-failed", JOB_FIELDS),
        ("batch-queue-blocked", JOB_FIELDS),
        ("batch-register-job-definition", ["eventName"]),
    ],
)
def test_only_ids_numbers_and_flags_of_a_batch_event_reach_the_queue(cloud, name, kept):
    bus, sqs = cloud.client("events"), cloud.client("sqs")
    event, rule = example(name), HUB_RULES[ROUTES[name][1]]
    url = sqs.create_queue(QueueName=name)["QueueUrl"]
    arn = sqs.get_queue_attributes(QueueUrl=url, AttributeNames=["QueueArn"])["Attributes"]["QueueArn"]
    bus.put_rule(Name=name, EventPattern=json.dumps(rule["EventPattern"]))
    bus.put_targets(Rule=name, Targets=[rule["Targets"][0] | {"Arn": arn}])

    cloud.put_events(event)

    (message,) = sqs.receive_message(QueueUrl=url)["Messages"]
    queued = json.loads(message["Body"])
    assert queued.keys() == {"id", "source", "detail-type", "account", "region", "time", "detail"}
    assert {key: queued["detail"].pop(key) for key in kept} == {key: event["detail"][key] for key in kept}
    assert all(re.fullmatch(r"(?i)[0-9]*|true|false", value) for value in leaves(queued["detail"]))


def leaves(value):
    return [leaf for item in value.values() for leaf in leaves(item)] if isinstance(value, dict) else [value]
