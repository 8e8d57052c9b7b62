"""What CloudFormation's linter lets through, and AWS then refuses or quietly gets wrong."""

import json
import re
import subprocess
import sys

import pytest
import yaml

from tests.template.cloudformation import ACCOUNT, ALL_DUTIES, NAME, REGION, ROOT, every_stack, hub, probe, spoke
from tests.template.iam import allows

HUB, SPOKE = hub(ALL_DUTIES), spoke(ALL_DUTIES)
FUNCTIONS = HUB.of_type("Serverless::Function")
EVENTS = "events.amazonaws.com"


def named_by(stack, arn):
    return next(name for name in stack.of_type("SQS::Queue") if stack.arn(name) == arn)


def policy_of(stack, name):
    """A second policy for the same resource would replace the first."""
    (policy,) = (
        properties["PolicyDocument"]["Statement"]
        for properties in (resource["Properties"] for resource in stack.resources.values())
        if name in properties.get("Queues", ())
        or stack.arn(name) in properties.get("Topics", ())
        or name == properties.get("Bucket")
    )
    return policy


def test_the_stacks_pass_cfn_lint():
    command = [f"{sys.prefix}/bin/cfn-lint", "--", *map(str, ROOT.glob("stacks/*.yaml"))]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout


def test_the_spoke_needs_no_transform_and_fits_a_stack_set_request():
    assert "Transform" not in SPOKE.source
    assert (ROOT / "stacks/spoke.yaml").stat().st_size <= 51_200


def test_every_policy_is_within_its_services_limit_with_the_longest_names():
    def size(document):
        return len(json.dumps(document, separators=(",", ":")).replace(NAME, "n" * 36))

    place = {"partition": "aws-us-gov", "region": "us-gov-west-1"}
    # The pattern admits a path, and a role's may be 512 characters long.
    operator = {"OperatorRoleArn": f"arn:aws-us-gov:iam::{ACCOUNT}:role/{'p' * 512}{'n' * 64}"}
    for stack in (*every_stack(**place), spoke(operator, **place)):
        for name, role in stack.of_type("IAM::Role").items():
            assert sum(size(policy["PolicyDocument"]) for policy in role["Policies"]) <= 10_240, name
            assert size(role["AssumeRolePolicyDocument"]) <= 2048, name
        for name, policy in stack.of_type("SQS::QueuePolicy").items():
            assert size(policy["PolicyDocument"]) <= 8192, name


def test_as_many_spoke_accounts_as_the_docs_allow_fit_the_buss_policy():
    count = int(re.search(r"Up to (\d+) account ids", (ROOT / "docs/deploying.md").read_text())[1])
    # EventBridge stores each as an ARN.
    accounts = ",".join([f"arn:aws-us-gov:iam::{ACCOUNT}:root"] * count)
    policy = hub({"SpokeAccounts": accounts, "SpokeOrganization": "o-abcdefghij"})["EventBus"]["Policy"]
    assert len(json.dumps(policy, separators=(",", ":"))) <= 10_240


def test_no_arn_is_tied_to_one_partition():
    for stack in every_stack(partition="aws-us-gov", region="us-gov-west-1"):
        assert "arn:aws:" not in json.dumps(stack.resources)


def test_a_default_deployment_has_no_role_that_writes_and_routes_no_launch():
    assert spoke().of_type("IAM::Role").keys() == {"ReadRole", "ForwardingRole"}
    assert "NodeLaunches" not in spoke().resources
    assert hub().globals["Function"]["Environment"]["Variables"]["WARDEN_DUTIES"].strip(",") == ""


@pytest.mark.parametrize("duty", ["Tags", "Mappings", "Versions"])
def test_each_duty_adds_its_own_role_and_no_other(duty):
    parameters = {f"Enforce{duty}": "true"}
    assert spoke(parameters).of_type("IAM::Role").keys() == {"ReadRole", "ForwardingRole", f"{duty}Role"}
    assert spoke(parameters)[f"{duty}Role"]["RoleName"] == f"{NAME}-{duty.lower()}"
    assert hub(parameters).globals["Function"]["Environment"]["Variables"]["WARDEN_DUTIES"].strip(",") == duty.lower()


def test_another_region_forwards_events_and_creates_no_named_role():
    other = spoke(ALL_DUTIES, region="eu-west-1")
    assert [role.get("RoleName") for role in other.of_type("IAM::Role").values()] == [None]
    targets = {rule["Targets"][0]["Arn"] for rule in other.of_type("Events::Rule").values()}
    assert targets == {f"arn:aws:events:{REGION}:{ACCOUNT}:event-bus/{HUB['EventBus']['Name']}"}


def test_the_longest_stack_name_leaves_every_derived_name_within_its_limit():
    longest = 1 + int(re.search(r"(\d+)}", SPOKE.source["Parameters"]["HubName"]["AllowedPattern"])[1])
    for stack in every_stack():
        for resource in stack.resources.values():
            for key in {"Name", "RoleName", "FunctionName"} & resource["Properties"].keys():
                assert len(resource["Properties"][key]) - len(NAME) + longest <= 64


@pytest.mark.parametrize("name", ["Tagger", "Intake", "Reconciler"])
def test_a_consumer_outlasts_no_message_and_has_somewhere_to_put_bad_ones(name):
    source = FUNCTIONS[name]["Events"]["Queue"]["Properties"]
    queue = HUB[named_by(HUB, source["Queue"])]
    dead_letters = HUB[named_by(HUB, queue["RedrivePolicy"]["deadLetterTargetArn"])]
    window = source.get("MaximumBatchingWindowInSeconds", 0)

    assert queue["VisibilityTimeout"] > FUNCTIONS[name]["Timeout"] + window
    assert source["FunctionResponseTypes"] == ["ReportBatchItemFailures"]
    assert source["ScalingConfig"]["MaximumConcurrency"] >= 2
    assert source["BatchSize"] <= (10_000 if window else 10)
    assert not (window and queue.get("FifoQueue"))
    assert dead_letters.get("FifoQueue") == queue.get("FifoQueue")
    assert dead_letters["MessageRetentionPeriod"] == 14 * 86400


@pytest.mark.parametrize("name", ["Sweep", "Notifier"])
def test_a_function_that_runs_every_minute_never_overlaps_itself(name):
    assert HUB[f"{name}Schedule"]["ScheduleExpression"] == "rate(1 minute)"
    assert FUNCTIONS[name]["Timeout"] < 60
    assert FUNCTIONS[name]["EventInvokeConfig"]["MaximumRetryAttempts"] == 0


def test_no_function_reserves_concurrency_which_a_new_account_cannot_spare():
    assert not any("ReservedConcurrentExecutions" in function for function in FUNCTIONS.values())


def test_the_layer_is_built_for_the_functions_runtime_and_architecture():
    defaults = dict(re.findall(r"(?m)^(LAYER_\w+) \?= (.+)", (ROOT / "layers/core/Makefile").read_text()))
    for function in (HUB.globals["Function"], probe()["SlurmProbe"]):
        assert function["Runtime"] == f"python{defaults['LAYER_PYTHON']}"
        assert function["Architectures"] == [defaults["LAYER_PLATFORM"].partition("-")[0]]


@pytest.mark.parametrize("stack", [HUB, SPOKE], ids=["hub", "spoke"])
def test_every_rule_may_write_to_its_queues_and_only_batch_rules_lack_dead_letters(stack):
    for name, rule in stack.of_type("Events::Rule").items():
        (target,) = rule["Targets"]
        pattern = rule.get("EventPattern", {})
        assert ("DeadLetterConfig" in target) == (pattern.get("source") != ["aws.batch"]), name
        assert len(json.dumps(pattern)) <= 2048
        path = rule.get("Name") or f"{rule['EventBusName']}/{name}"
        own, foreign = (f"arn:aws:events:{REGION}:{account}:rule/{path}" for account in (ACCOUNT, "999999999999"))
        for arn in (target["Arn"], target.get("DeadLetterConfig", {}).get("Arn", "")):
            if ":sqs:" in arn:
                policy = policy_of(stack, named_by(stack, arn))
                assert allows(policy, "sqs:SendMessage", arn, {"aws:SourceArn": own}, EVENTS)
                assert not allows(policy, "sqs:SendMessage", arn, {"aws:SourceArn": foreign}, EVENTS)


@pytest.mark.parametrize("stack", [HUB, SPOKE], ids=["hub", "spoke"])
@pytest.mark.parametrize(
    ("kind", "action", "encryption"),
    [
        ("SQS::Queue", "sqs:SendMessage", "SqsManagedSseEnabled"),
        ("SNS::Topic", "sns:Publish", "KmsMasterKeyId"),
        ("S3::Bucket", "s3:ListBucket", "BucketEncryption"),
    ],
)
def test_queues_topics_and_buckets_are_encrypted_and_refuse_plain_http(stack, kind, action, encryption):
    for name, properties in stack.of_type(kind).items():
        policy = [{"Effect": "Allow", "Action": "*"}, *policy_of(stack, name)]
        assert properties[encryption]
        for secure in ("true", "false"):
            allowed = allows(policy, action, stack.arn(name), {"aws:SecureTransport": secure}, "anyone")
            assert allowed == (secure == "true"), name


def test_every_function_logs_to_a_group_that_expires():
    for stack, function in ((HUB, HUB.globals["Function"]), (probe(), probe()["SlurmProbe"])):
        assert stack[function["LoggingConfig"]["LogGroup"]]["RetentionInDays"] == 30


def test_only_the_table_and_the_reports_outlive_the_stack():
    kept = {name for name, resource in HUB.resources.items() if resource.get("DeletionPolicy", "Delete") != "Delete"}
    assert kept == {"Table", "Bucket", "BucketPolicy"}
    assert {"TableName", "BucketName"}.isdisjoint({*HUB["Table"], *HUB["Bucket"]})
    assert all(HUB["Bucket"]["PublicAccessBlockConfiguration"].values())


def test_every_alarm_can_publish_to_the_encrypted_email_topic():
    cloudwatch, topic = "cloudwatch.amazonaws.com", HUB.arn("Topic")
    for name, alarm in HUB.of_type("CloudWatch::Alarm").items():
        assert alarm["AlarmActions"] == [topic]
        assert allows(policy_of(HUB, "Topic"), "sns:Publish", topic, {"aws:SourceArn": HUB.arn(name)}, cloudwatch)
    key = HUB[HUB["Topic"]["KmsMasterKeyId"]]["KeyPolicy"]["Statement"]
    assert all(allows(key, action, principal=cloudwatch) for action in ("kms:Decrypt", "kms:GenerateDataKey"))


def test_silence_from_the_sweep_or_the_notifier_raises_an_alarm():
    assert {HUB[name]["TreatMissingData"] for name in ("OverdueAlarm", "NotifierAlarm")} == {"breaching"}


def test_every_dead_letter_queue_is_an_output_and_is_watched():
    queues = {name for stack in (HUB, SPOKE) for name in stack.of_type("SQS::Queue") if name.endswith("DeadLetters")}
    assert {name for name in HUB.outputs if name.endswith("DeadLetters")} == queues
    for name in queues:
        assert HUB[f"{name}Alarm"]["Dimensions"] == [{"Name": "QueueName", "Value": HUB.outputs[name]}]


def test_the_dashboard_shows_every_alarm():
    widget = json.loads(HUB["Dashboard"]["DashboardBody"])["widgets"][-1]
    assert set(widget["properties"]["alarms"]) == {HUB.arn(name) for name in HUB.of_type("CloudWatch::Alarm")}


def test_the_spoke_has_no_bare_colon_inside_brackets():
    """It reaches CloudFormation as typed, and older YAML 1.1 parsers refuse those."""
    depth = 0
    for token in yaml.scan((ROOT / "stacks/spoke.yaml").read_text()):
        depth += isinstance(token, yaml.FlowSequenceStartToken | yaml.FlowMappingStartToken)
        depth -= isinstance(token, yaml.FlowSequenceEndToken | yaml.FlowMappingEndToken)
        assert not (depth and getattr(token, "plain", False) and ":" in token.value), token.start_mark
