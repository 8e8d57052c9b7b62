"""AWS makes resources at once unless one waits for another, and each starts to work as soon as it exists."""

import pytest

from tests.template.cloudformation import ACCOUNT, ALL_DUTIES, NAME, REGION, hub, references, spoke
from tests.template.iam import granted

HUB, SPOKE = hub(ALL_DUTIES), spoke(ALL_DUTIES)
FUNCTIONS = HUB.of_type("Serverless::Function")
RULES = [pytest.param(stack, name, id=name) for stack in (HUB, SPOKE) for name in stack.of_type("Events::Rule")]


def admitting(stack, rule, arn):
    """The resources that let a rule deliver to a queue or function."""
    if ":sqs:" in arn:
        policies = stack.of_type("SQS::QueuePolicy").items()
        return {name for name, policy in policies if arn in map(stack.arn, policy["Queues"])}
    wanted = {
        "FunctionName": arn.rpartition(":")[2],
        "Action": "lambda:InvokeFunction",
        "Principal": "events.amazonaws.com",
        "SourceArn": f"arn:aws:events:{REGION}:{ACCOUNT}:rule/{rule['Name']}",
    }
    return {name for name, permission in stack.of_type("Lambda::Permission").items() if permission == wanted}


@pytest.mark.parametrize(("stack", "name"), RULES)
def test_a_rule_is_made_after_all_that_lets_it_deliver(stack, name):
    (target,) = stack[name]["Targets"]
    if "RoleArn" in target:
        assert "ForwardingRole" in stack.waits_for(name)
    destinations = [] if "RoleArn" in target else [target["Arn"]]
    destinations += [target["DeadLetterConfig"]["Arn"]] if "DeadLetterConfig" in target else []
    for arn in destinations:
        (permission,) = admitting(stack, stack[name], arn)
        assert permission in stack.waits_for(name)


def test_sam_makes_no_rule_since_it_would_make_the_permission_afterwards():
    assert {event["Type"] for function in FUNCTIONS.values() for event in function.get("Events", {}).values()} == {
        "SQS"
    }


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_function_that_assumes_a_role_is_made_or_updated_after_it(name):
    assert ("Home" in HUB.waits_for(name)) == ("sts:AssumeRole" in granted(HUB[f"{name}Role"]))


def test_events_are_forwarded_only_once_the_bus_takes_them():
    # CloudFormation cannot wait for a resource that a parameter may leave out.
    sorting = {name for name, rule in hub().of_type("Events::Rule").items() if "EventBusName" in rule}
    assert {"EventBus", *sorting} <= HUB.waits_for("Home")


def test_a_nested_stack_is_given_only_what_a_change_set_knows():
    (name,) = HUB.of_type("CloudFormation::Stack")
    given = set(references(HUB.source["Resources"][name]["Properties"]))
    assert "EnforceTags" in given
    assert given.isdisjoint(HUB.source["Resources"])
    assert HUB[name]["Parameters"]["HubName"] == HUB["EventBus"]["Name"]


@pytest.mark.parametrize("name", HUB.of_type("CloudWatch::Alarm"))
def test_an_alarm_is_made_after_it_may_publish(name):
    assert {"TopicPolicy", "TopicKey"} <= HUB.waits_for(name)


def test_an_alarm_on_silence_waits_for_its_schedule_and_then_for_a_whole_window():
    schedules = {"OverdueAlarm": "SweepSchedule", "NotifierAlarm": "NotifierSchedule"}
    for name, alarm in HUB.of_type("CloudWatch::Alarm").items():
        if alarm["TreatMissingData"] == "breaching":
            assert schedules.pop(name) in HUB.waits_for(name)
            warm_up = alarm["WarmUpConfiguration"]["WarmUpPeriodDurationInMinutes"]
            assert warm_up * 60 == alarm["Period"] * alarm["EvaluationPeriods"]
    assert schedules == {}


@pytest.mark.parametrize("function", ["Sweep", "Notifier", "Compliance"])
def test_a_schedule_keeps_the_ids_that_the_first_release_gave_it(function):
    """Under another id, an update would fail on the name that the old rule still holds."""
    rule = HUB[f"{function}Schedule"]
    assert rule["Name"] == f"{NAME}-{function.lower()}"
    assert [(each["Id"], each["Arn"]) for each in rule["Targets"]] == [
        (f"{function}ScheduleLambdaTarget", HUB.arn(function))
    ]
    assert admitting(HUB, rule, HUB.arn(function)) == {f"{function}SchedulePermission"}
