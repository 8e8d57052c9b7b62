"""A scan of many clusters shares what it can, and finds what a scan of each would."""

from collections import Counter

import pytest

POLICY = "tags: {Owner: , Project: }"


@pytest.fixture
def clusters(site):
    for number in range(8):
        cluster = site.pcs(f"cluster{number}", tags={"Owner": "lab", "Project": "climate"})
        groups = [
            cluster.group("bare"),
            cluster.group("tagged", tags={"Owner": "physics", "Project": "qcd"}),
            cluster.group("managed", stack=f"stack{number}"),
            cluster.group("half", tags={"Owner": "physics"}),
        ]
        cluster.queue("batch", groups)


def said(found):
    return sorted((each["id"], each["owner"], each["summary"], each["remedy"]) for each in found)


def one_by_one(as_json):
    scans = (as_json("scan", "--cluster", f"cluster{number}", policy=POLICY) for number in range(8))
    return [finding for scan in scans for finding in scan.findings]


def test_it_finds_the_same_with_far_fewer_calls(aws, clusters, as_json):
    expected, start = one_by_one(as_json), len(aws.calls)

    found = as_json("scan")

    calls = Counter(call.operation for call in aws.calls[start:])
    assert said(each for each in found.findings if each["platform"] == "pcs") == said(expected)
    assert sum("stack3" in each["remedy"] for each in found.findings) == 1
    assert (calls["DescribeLaunchTemplateVersions"], calls["DescribeStackResources"]) == (1, 10)


def test_what_cannot_be_listed_is_asked_for_one_by_one(aws, clusters, as_json):
    expected = one_by_one(as_json)
    aws.fail("cloudformation", "ListStackResources", "AccessDeniedException")

    found = as_json("scan")

    assert (said(each for each in found.findings if each["platform"] == "pcs"), found.unread) == (said(expected), [])
