import json

import pytest

from hpc_warden_standin import events

OWNER = "tags: {Owner: }"
EC2_READS = "DescribeInstances", "DescribeVolumes", "DescribeNetworkInterfaces", "DescribeTags"


@pytest.fixture
def group(site):
    return site.pcs("research", tags={"Owner": "ana"}).group("cpu")


def running(nodes):
    return [events.instance_state(node, "running") for node in nodes]


def tagged(site, nodes):
    return all(site.tags(id_).get("Owner") == "ana" for n in nodes for id_ in (n.id, n.volume, n.interface))


def test_a_node_its_volume_and_its_interface_are_tagged_in_one_call(site, group, deploy):
    stack, nodes = deploy(OWNER), group.launch()

    stack.put(*running(nodes))

    assert tagged(site, nodes)
    assert [call.operation for call in stack.estate_writes] == ["CreateTags"]


def test_a_further_node_costs_three_calls_until_the_parents_are_a_minute_old(aws, site, group, deploy):
    stack = deploy(OWNER)
    stack.put(*running(group.launch()))
    group.tags["Owner"] = "bo"
    before, (second, third) = len(aws.calls), group.launch(2)

    stack.put(*running([second]))
    assert [call.operation for call in aws.calls[before:]] == ["DescribeInstances", "DescribeTags", "CreateTags"]
    stack.wait(61)
    stack.put(*running([third]))

    assert (second.tags["Owner"], third.tags["Owner"]) == ("ana", "bo")


def test_a_throttled_burst_is_batched_and_all_tagged_in_the_end(aws, site, group, deploy):
    stack, nodes = deploy(OWNER), group.launch(200)
    aws.fail("ec2", "CreateTags", "RequestLimitExceeded", times=7)

    stack.put(*running(nodes))
    assert not tagged(site, nodes)
    stack.invoke = lambda function, event=None, real=stack.invoke: function == "tagger" and real(function, event)
    stack.tick()

    assert tagged(site, nodes)
    assert [len(call.params["Resources"]) for call in stack.estate_writes if not call.error] == [100, 500]


def failures(stack, bodies):
    records = [{"messageId": str(n), "body": body} for n, body in enumerate(bodies)]
    return [int(item["itemIdentifier"]) for item in stack.invoke("tagger", {"Records": records})["batchItemFailures"]]


def test_an_instance_that_createtags_cannot_find_is_retried_and_the_rest_are_tagged(aws, site, group, deploy):
    stack, nodes = deploy(OWNER), group.launch(3)
    aws.fail("ec2", "CreateTags", "InvalidInstanceID.NotFound", times=1, message=f"'{nodes[1].id}' does not exist")

    assert failures(stack, map(json.dumps, running(nodes))) == [1]
    assert tagged(site, nodes[::2])
    assert failures(stack, map(json.dumps, running(nodes))) == []
    assert tagged(site, nodes)


def test_an_error_that_names_no_id_is_split_down_within_a_bound(aws, site, group, deploy):
    stack, nodes = deploy(OWNER), group.launch(100)
    aws.fail("ec2", "CreateTags", "TagLimitExceeded")

    assert len(failures(stack, map(json.dumps, running(nodes)))) == 100
    assert len(stack.estate_writes) <= 41


def test_an_instance_that_ec2_does_not_show_yet_is_retried_but_not_for_ever(group, deploy):
    stack = deploy(OWNER)
    bodies = [json.dumps(event) for event in running(group.launch(lag=10_000))]

    assert failures(stack, bodies) == [0]
    stack.wait(301)
    assert failures(stack, bodies) == []


@pytest.mark.parametrize(("service", "operation"), [("ec2", "DescribeInstances"), ("pcs", "ListTagsForResource")])
def test_a_denied_read_is_retried_and_then_dead_lettered(aws, group, deploy, service, operation):
    stack = deploy(OWNER)
    aws.fail(service, operation, "UnauthorizedOperation")

    stack.put(*running(group.launch()))
    stack.run(3)

    assert len(stack.dead_letters) == 1
    assert not any(call.service == "ec2" for call in stack.estate_writes)


def test_a_malformed_event_does_not_hold_up_its_batch(site, group, deploy):
    stack, nodes = deploy(OWNER), group.launch()
    (good,) = running(nodes)

    bad = ["not json", "[]", json.dumps(good | {"detail": {}}), json.dumps(good | {"detail": {"instance-id": "i-*"}})]
    assert failures(stack, [*bad, json.dumps(good)]) == [0, 1, 2, 3]
    assert tagged(site, nodes)


def test_an_instance_outside_any_cluster_is_left_alone(site, deploy):
    stack = deploy(OWNER)

    assert failures(stack, map(json.dumps, running(site.launch()))) == []
    assert stack.estate_writes == []


@pytest.mark.parametrize(
    ("text", "duties"),
    [
        (OWNER, []),
        (f"{OWNER}\nexemptions: [{{match: {{tags: {{Owner: a*}}}}, rules: tags.*, reason: ours}}]", ["tags"]),
    ],
)
def test_the_guards_apply_at_launch_too(group, deploy, text, duties):
    stack = deploy(text, duties)

    stack.put(*running(group.launch()))

    assert stack.estate_writes == []


def test_a_config_that_can_never_be_read_is_the_passs_finding_and_not_a_dead_letter(aws, site, deploy):
    nodes = site.parallelcluster("legacy", tags={"Owner": "ana"}).launch()
    stack = deploy(OWNER)
    aws.fail("s3", "GetObject", "AccessDenied")

    stack.put(*running(nodes))
    stack.run(3)

    assert (stack.dead_letters, len(stack.findings("coverage.unread"))) == ([], 1)


def operations(aws, stack, nodes):
    start = len(aws.calls)
    assert failures(stack, map(json.dumps, running(nodes))) == []
    return [call.operation for call in aws.calls[start:] if call.service != "sts"]


@pytest.fixture
def launch(request, site):
    tags = {"Owner": "ana"}
    match request.param:
        case "pcs":
            return site.pcs("research", tags=tags).group("cpu").launch
        case "batch":
            return site.batch.environment("spot", tags=tags).launch
    cluster = site.parallelcluster("lab")
    cluster.stack.tags.update(tags)
    return cluster.launch


@pytest.mark.parametrize(
    ("launch", "parents"),
    [
        ("parallelcluster", ["DescribeStacks"]),
        ("pcs", ["ListTagsForResource"] * 2),
        ("batch", ["DescribeComputeEnvironments", "ListContainerInstances", "DescribeContainerInstances"]),
    ],
    indirect=["launch"],
)
def test_minutes_later_only_what_can_change_is_read_again(aws, site, deploy, launch, parents):
    stack = deploy(OWNER)
    operations(aws, stack, launch())
    stack.wait(120)
    nodes = launch()

    assert operations(aws, stack, nodes) == ["Query", "DescribeInstances", *parents, "DescribeTags", "CreateTags"]
    assert tagged(site, nodes)


def test_a_new_version_of_the_config_is_read(aws, site, deploy):
    cluster, stack = site.parallelcluster("lab", tags={"Owner": "ana"}), deploy(OWNER)
    operations(aws, stack, cluster.launch())
    nodes = cluster.launch()
    cluster.config["Scheduling"]["SlurmQueues"][0]["Tags"] = [{"Key": "Owner", "Value": "bo"}]
    del nodes[0].tags["Owner"]
    cluster.update_config(cluster.config)
    stack.wait(61)

    operations(aws, stack, nodes)

    assert nodes[0].tags["Owner"] == "bo"


def test_a_config_in_a_bucket_without_versions_is_read_each_time(aws, site, deploy):
    cluster, stack = site.parallelcluster("lab", tags={"Owner": "ana"}), deploy(OWNER)
    site.client("s3").put_bucket_versioning(Bucket=cluster.bucket, VersioningConfiguration={"Status": "Suspended"})
    site.client("s3").put_object(Bucket=cluster.bucket, Key=cluster.config_key, Body=json.dumps(cluster.config))
    cluster.stack.parameters["ConfigVersion"] = "null"
    operations(aws, stack, cluster.launch())
    stack.wait(61)

    assert "GetObject" in operations(aws, stack, cluster.launch())


def test_a_group_that_is_newer_than_the_first_node_is_found(aws, site, group, deploy):
    stack = deploy(OWNER)
    operations(aws, stack, group.launch())
    stack.wait(61)
    nodes = group.cluster.group("gpu", tags={"Owner": "bo"}).launch()

    operations(aws, stack, nodes)

    assert nodes[0].tags["Owner"] == "bo"


@pytest.mark.parametrize("launch", ["parallelcluster", "pcs", "batch"], indirect=True)
def test_a_large_batch_is_read_by_id_and_what_is_already_there_stays(aws, site, deploy, launch):
    stack, nodes = deploy(OWNER), launch(450)
    theirs = nodes[7].volume, nodes[8].interface
    for id_ in theirs:
        site.services.ec2.tags[id_]["Owner"] = "bo"

    reads = [name for name in operations(aws, stack, nodes) if name in EC2_READS]

    assert reads == ["DescribeInstances", "DescribeVolumes", "DescribeNetworkInterfaces"]
    assert [site.tags(id_)["Owner"] for id_ in theirs] == ["bo", "bo"]
    assert tagged(site, [*nodes[:7], *nodes[9:]])


@pytest.mark.parametrize(
    ("operation", "code"),
    [("DescribeVolumes", "InvalidVolume.NotFound"), ("DescribeNetworkInterfaces", "UnauthorizedOperation")],
)
def test_what_cannot_be_read_by_id_is_read_by_filter(aws, site, group, deploy, operation, code):
    stack, (first, *others) = deploy(OWNER), group.launch(201)
    for id_ in (first.volume, first.interface):
        site.services.ec2.tags[id_]["Owner"] = "bo"
    aws.fail("ec2", operation, code)

    assert operations(aws, stack, [first, *others]).count("DescribeTags") == 2
    assert (site.tags(first.volume), site.tags(first.interface)) == ({"Owner": "bo"}, {"Owner": "bo"})
    assert tagged(site, others)


def test_a_volume_that_a_reply_leaves_out_is_not_taken_to_have_no_tags(aws, site, group, deploy, monkeypatch):
    stack, nodes = deploy(OWNER), group.launch(201, volume_tags={"Owner": "bo"})
    monkeypatch.setattr(site.services.ec2, "describe_volumes", lambda _params: {"Volumes": []})

    operations(aws, stack, nodes)

    assert {site.tags(node.volume)["Owner"] for node in nodes} == {"bo"}


def test_one_instance_that_ec2_does_not_show_yet_holds_up_no_other_in_a_large_batch(site, group, deploy):
    stack, nodes = deploy(OWNER), group.launch(201)

    assert failures(stack, map(json.dumps, running([*nodes, *group.launch(lag=100)]))) == [201]
    assert tagged(site, nodes)


def test_a_throttled_read_by_id_is_not_followed_by_more_calls(aws, group, deploy):
    stack, nodes = deploy(OWNER), group.launch(201)
    aws.fail("ec2", "DescribeVolumes", "RequestLimitExceeded")

    assert len(failures(stack, map(json.dumps, running(nodes)))) == 201
    assert not {call.operation for call in aws.calls} & {"DescribeTags", "CreateTags"}


@pytest.mark.parametrize("by", ["tagger", "pass"])
def test_a_new_cluster_does_not_take_over_the_nodes_of_an_earlier_one_of_its_name(site, deploy, by):
    old = site.parallelcluster("lab")
    old.delete()
    survivors = old.launch(age=600)
    # A head node that was stopped and started since has a new launch time.
    made_by = {"aws:cloudformation:stack-name": "lab", "aws:cloudformation:stack-id": old.id}
    survivors += old.launch(tags=made_by)
    new, stack = site.parallelcluster("lab", tags={"Owner": "ana"}), deploy(OWNER)
    nodes = [*new.launch(), *new.launch(tags=made_by | {"aws:cloudformation:stack-id": new.id})]

    stack.put(*running([*survivors, *nodes])) if by == "tagger" else stack.run()

    assert tagged(site, nodes)
    assert not any("Owner" in site.tags(id_) for node in survivors for id_ in (node.id, node.volume, node.interface))
