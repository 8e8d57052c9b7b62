"""What a delivery of events costs."""

import json
from collections import Counter

import pytest

from hpc_warden_standin import events

UUID = "0ca3eed7-0b67-4be7-8a71-828641fa5193"


def take_in(aws, stack, sent):
    """The calls made outside the stack's own table and queue, the clusters queued, and how many events come back."""
    start = len(aws.calls)
    records = [{"messageId": str(n), "body": json.dumps(event)} for n, event in enumerate(sent)]
    failures = stack.invoke("intake", {"Records": records})["batchItemFailures"]
    calls = aws.calls[start:]
    entries = [entry for call in calls if call.service == "sqs" for entry in call.params["Entries"]]
    queued = sorted(json.loads(entry["MessageBody"])["target"]["name"] for entry in entries)
    return Counter(call.operation for call in calls if call.service not in ("dynamodb", "sqs")), queued, len(failures)


def unrelated(site, count):
    return [events.stack_status(site.stack(f"web-{n}")) for n in range(count)]


@pytest.mark.parametrize(("count", "calls"), [(1, 2), (19, 20), (20, 11), (1000, 11)])
def test_a_new_cluster_is_found_among_other_stacks_by_whichever_way_takes_fewer_calls(aws, site, deploy, count, calls):
    stack, others = deploy(), unrelated(site, 1000)
    new = events.stack_status(site.parallelcluster("lab").stack)

    assert take_in(aws, stack, [*others[:count], new, new]) == ({"AssumeRole": 1, "DescribeStacks": calls}, ["lab"], 0)


def test_the_stacks_of_a_stack_set_cost_nothing(aws, site, deploy):
    stack = deploy()

    assert take_in(aws, stack, [events.stack_status(site.stack(f"StackSet-baseline-{UUID}"))]) == ({}, [], 0)
    assert take_in(aws, stack, [events.stack_status(site.parallelcluster("StackSet-lab").stack)])[1] == ["StackSet-lab"]


def test_events_about_clusters_that_do_not_exist_share_one_search_on_each_platform(aws, site, deploy):
    stack, cluster, pod = deploy(), site.parallelcluster("lab"), site.hyperpod("train")
    queue = site.pcs("research").queue("batch", [])
    real = {
        "lab": events.alarm_state(site, cluster.set_alarm()),
        pod.arn: events.hyperpod_state(pod),
        queue.cluster.id: events.pcs_call(queue, "UpdateQueue"),
    }
    others = [
        json.loads(json.dumps(event).replace(name, f"{name}{n}")) for name, event in real.items() for n in range(300)
    ]

    calls, queued, failures = take_in(aws, stack, [*others, *real.values()])

    assert calls == {"AssumeRole": 1, "DescribeStacks": 1, "ListClusters": 2}
    assert (queued, failures) == (["lab", "research", "train"], 0)


@pytest.mark.parametrize(
    ("service", "operation", "code", "retried"),
    [
        ("sts", "AssumeRole", "AccessDenied", 0),
        ("sts", "AssumeRole", "RegionDisabledException", 30),
        ("cloudformation", "DescribeStacks", "AccessDenied", 30),
    ],
)
def test_a_failed_call_is_not_made_again_for_each_event(aws, site, deploy, service, operation, code, retried):
    stack = deploy()
    aws.fail(service, operation, code, status=403)

    calls, _, failures = take_in(aws, stack, unrelated(site, 30))

    assert (calls[operation], failures) == (1, retried)


def test_a_failure_in_one_region_holds_up_no_other(aws, deploy):
    stack = deploy("regions: [us-east-1, eu-west-1]")
    clusters = [aws.site(region=region).parallelcluster(region) for region in ("us-east-1", "eu-west-1")]
    aws.fail("cloudformation", "DescribeStacks", "AccessDenied", region="us-east-1")

    assert take_in(aws, stack, [events.stack_status(each.stack) for each in clusters])[1:] == (["eu-west-1"], 1)
