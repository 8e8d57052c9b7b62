import pytest

from hpc_warden_standin import events

POLICY = "tags: {CostCenter: {}}"


def parts(node):
    return node.id, node.volume, node.interface


def cost(value):
    return [{"Key": "CostCenter", "Value": value}]


@pytest.mark.parametrize("path", ["events", "schedule", "cli"])
def test_each_node_takes_tags_from_its_nearest_parent(site, aws, deploy, cli, path):
    cluster = site.parallelcluster(
        "lab",
        tags={"CostCenter": "cluster"},
        queues={"a": ["cpu"], "b": {"cpu": {}, "gpu": {"Tags": cost("resource")}}},
        login_nodes=1,
    )
    cluster.config["Scheduling"]["SlurmQueues"][1]["Tags"] = cost("queue")
    cluster.update_config(cluster.config)
    wanted = {cluster.head: "cluster", cluster.login_nodes[0]: "cluster"}
    for queue, resource, value in (("a", "cpu", "cluster"), ("b", "cpu", "queue"), ("b", "gpu", "resource")):
        wanted[cluster.launch(1, queue, resource)[0]] = value
    for node in wanted:
        site.client("ec2").delete_tags(Resources=list(parts(node)), Tags=[{"Key": "CostCenter"}])

    if path == "cli":
        assert cli("apply", "--yes", policy=POLICY).exit_code == 0
    elif path == "events":
        deploy(POLICY).put(*map(events.instance_state, wanted))
    else:
        deploy(POLICY).run()

    for node, value in wanted.items():
        assert [site.tags(id_)["CostCenter"] for id_ in parts(node)] == [value] * 3
    assert not any(key.startswith("parallelcluster:") for key in site.tags(cluster.login_nodes[0].interface))
    assert {call.operation for call in aws.writes if call.service in ("ec2", "cloudformation")} == {"CreateTags"}


def test_a_head_volume_with_the_old_value_is_named_and_overwrite_fixes_it(site, as_json):
    cluster = site.parallelcluster("lab", tags={"CostCenter": "new"})
    site.client("ec2").create_tags(Resources=[cluster.head.volume], Tags=cost("old"))

    [differs] = as_json("apply", "--yes", policy=POLICY).findings
    kept = site.tags(cluster.head.volume)["CostCenter"]
    as_json("apply", "--yes", policy="tags: {CostCenter: {overwrite: true}}")

    assert (differs["rule"], differs["details"]["nodes"], kept) == ("tags.differs", [cluster.head.volume], "old")
    assert site.tags(cluster.head.volume)["CostCenter"] == "new"


def test_a_tag_that_the_stack_lacks_reaches_nodes_and_never_the_stack(site, deploy):
    cluster = site.parallelcluster("lab")
    stack = deploy("tags: {Environment: {default: dev}}")

    stack.run(3)

    [finding] = stack.findings()
    assert (finding.rule, finding.resource) == ("tags.missing", "lab")
    assert "pcluster update-cluster" in finding.remedy
    assert site.tags(cluster.head.volume)["Environment"] == "dev"
    assert [call.operation for call in stack.estate_writes] == ["CreateTags"]


def test_a_node_of_3_0_or_with_no_address_yet_is_tagged(site, deploy):
    cluster = site.parallelcluster("lab", version="3.0.3", tags={"CostCenter": "1"})
    [node] = cluster.launch(state="pending")

    deploy(POLICY).run()

    assert site.tags(node.interface)["CostCenter"] == "1"
