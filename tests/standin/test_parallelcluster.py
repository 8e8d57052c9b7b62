import pytest
import yaml


@pytest.fixture
def cloudformation(site):
    return site.client("cloudformation")


def test_stacks_page_and_nested_ones_name_their_parent(site, cloudformation):
    cluster = site.parallelcluster("old")
    for number in range(99):
        site.stack(f"other{number}")
    first, last = (page["Stacks"] for page in cloudformation.get_paginator("describe_stacks").paginate())
    assert (first[-1]["ParentId"], first[-1]["Tags"]) == (cluster.id, last[0]["Tags"])
    assert "ParentId" not in last[0]


def test_a_deleted_stack_answers_only_to_its_id(site, cloudformation, refusal):
    cluster = site.parallelcluster("old")
    cluster.delete()
    assert cloudformation.describe_stacks()["Stacks"] == []
    assert refusal(cloudformation.describe_stacks, StackName="old") == "ValidationError"
    assert cloudformation.describe_stacks(StackName=cluster.id)["Stacks"][0]["StackStatus"] == "DELETE_COMPLETE"


@pytest.mark.parametrize("status", ["ROLLBACK_COMPLETE", "CREATE_FAILED", "UPDATE_ROLLBACK_COMPLETE", "DELETE_FAILED"])
def test_the_root_cause_is_the_oldest_failure_of_the_nested_stack(site, cloudformation, status):
    def first_failure(stack):
        events = cloudformation.describe_stack_events(StackName=stack)["StackEvents"]
        return [event for event in events if event["ResourceStatus"].endswith("FAILED")][-1]

    cluster = site.parallelcluster("old")
    cluster.fail("No such subnet", status, nested=True)
    assert cloudformation.describe_stack_events(StackName="old")["StackEvents"][0]["ResourceStatus"] == status
    assert first_failure(first_failure("old")["PhysicalResourceId"])["ResourceStatusReason"] == "No such subnet"


def test_a_resource_leads_to_the_stack_that_owns_it(site, cloudformation, refusal):
    cluster = site.pcs("research")
    owned = cluster.queue("owned", stack="infra")
    [resource] = cloudformation.describe_stack_resources(PhysicalResourceId=owned.arn)["StackResources"]
    assert (resource["StackName"], resource["ResourceType"]) == ("infra", "AWS::PCS::Queue")
    assert refusal(cloudformation.describe_stack_resources, PhysicalResourceId=cluster.arn) == "ValidationError"


def test_the_stack_names_its_own_version_of_the_config(aws):
    site = aws.site(account="111122223333", region="eu-west-1")
    cluster = site.parallelcluster("old", queues={"gpu": {"a10": "g5.xlarge"}})
    cluster.upload_config("rolled: back")
    where = {"Bucket": cluster.bucket, "Key": cluster.config_key}
    body = site.client("s3").get_object(VersionId=cluster.stack.parameters["ConfigVersion"], **where)["Body"]
    [queue] = yaml.safe_load(body)["Scheduling"]["SlurmQueues"]
    assert queue["ComputeResources"] == [{"Name": "a10", "InstanceType": "g5.xlarge"}]
    [node] = cluster.launch()
    assert (site.tags(node.volume)["parallelcluster:queue-name"], site.tags(node.interface)) == ("gpu", {})


def test_old_versions_have_their_old_layout(site):
    early = site.parallelcluster("early", version="3.1.5", fleet="PROTECTED")
    assert "Status" in site.client("dynamodb").scan(TableName=early.table)["Items"][0]
    assert (early.stack.tags, early.alarms) == ({"parallelcluster:version": "3.1.5"}, [])
    stack = site.parallelcluster("ancient", version="2.11.9").stack
    assert (stack.name, stack.tags) == ("parallelcluster-ancient", {"Version": "2.11.9"})


def test_the_composite_alarm_follows_and_must_be_asked_for(site):
    site.parallelcluster("old").set_alarm("Disk")
    cloudwatch, firing = site.client("cloudwatch"), {"AlarmNamePrefix": "old-", "StateValue": "ALARM"}
    found = cloudwatch.describe_alarms(**firing)
    assert ([a["AlarmName"] for a in found["MetricAlarms"]], found["CompositeAlarms"]) == (["old-HeadNode-Disk"], [])
    assert len(cloudwatch.describe_alarms(AlarmTypes=["CompositeAlarm"], **firing)["CompositeAlarms"]) == 1


def test_a_head_node_stops_and_starts_but_not_once_terminated(site, refusal):
    cluster, ec2 = site.parallelcluster("old"), site.client("ec2")
    head = {"InstanceIds": [cluster.head.id]}

    def shown():
        [instance] = ec2.describe_instances(**head)["Reservations"][0]["Instances"]
        return instance["State"]["Name"], instance.get("StateReason", {}).get("Code")

    cluster.head.stop(state="stopping")
    assert shown() == ("stopping", "Client.UserInitiatedShutdown")
    cluster.head.stop()
    assert shown() == ("stopped", "Client.UserInitiatedShutdown")
    ec2.start_instances(**head)
    assert shown() == ("running", None)
    cluster.head.terminate()
    assert refusal(ec2.start_instances, **head) == "IncorrectInstanceState"


def test_alarms_without_data_leave_their_composite_ok(site):
    cluster = site.parallelcluster("old", version="3.14.2")
    cluster.set_alarm("Health")
    cluster.silence_alarms()
    found = site.client("cloudwatch").describe_alarms(AlarmTypes=["MetricAlarm", "CompositeAlarm"])
    assert {alarm["StateValue"] for alarm in found["MetricAlarms"]} == {"INSUFFICIENT_DATA"}
    assert [alarm["StateValue"] for alarm in found["CompositeAlarms"]] == ["OK"]
