"""The ParallelCluster stand-in, held against what the real `pcluster create-cluster` makes of the same config.

The unmodified command runs once, against the stand-in, which records its stack and runs no template.
"""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest
import yaml
from click.testing import CliRunner

import hpc_warden_standin as standin
from hpc_warden_cli.main import main
from hpc_warden_standin.place import tag_list, tag_map

pytestmark = pytest.mark.xdist_group("synthesis")

PCLUSTER = Path(__file__).parents[2] / ".tools/pcluster/bin/pcluster"
NAME = "lab-one"
STACK = "AWS::CloudFormation::Stack"
# By queue and compute resource, or by login pool.
TEMPLATES = [("batch", "cpu"), ("batch", "any-size"), ("gpu-a", "cpu"), ("gpu-a", "a10"), ("login",)]
# These sum up the config. Nothing reads their values, which the stand-in does not work out.
DESCRIPTIVE_TAGS = ("parallelcluster:attributes", "parallelcluster:filesystem")


def build(site):
    """A cluster with something of everything that the product reads."""
    any_size = {"Instances": [{"InstanceType": "c7i.xlarge"}, {"InstanceType": "m7i.xlarge"}]}
    cluster = site.parallelcluster(
        NAME,
        tags={"Owner": "cluster", "Site": "north"},
        queues={
            "batch": {"cpu": {"Tags": tag_list({"Owner": "resource"})}, "any-size": any_size},
            "gpu-a": {"cpu": "c7i.large", "a10": "g5.xlarge"},
        },
        queue_images={"gpu-a": site.parallelcluster_image(cookbook="3.16.1")},
        login_nodes=1,
    )
    batch, gpu = cluster.config["Scheduling"]["SlurmQueues"]
    batch["Tags"] = tag_list({"Owner": "queue", "Project": "queue"})
    batch["Networking"]["AdditionalSecurityGroups"] = [site.security_group("extra")]
    gpu["Networking"]["SecurityGroups"] = [site.security_group("instead")]
    gpu["Iam"] = {"InstanceProfile": site.instance_profile("supplied")}

    storage = site.storage
    storage.managed(cluster, "FsxLustre"), storage.managed(cluster, "Efs", retain=True), storage.managed(cluster, "Ebs")
    storage.raid(cluster), storage.elastic_ip(cluster), storage.load_balancer(cluster), storage.log_group(cluster)
    for external in (storage.lustre(SubnetIds=[site.services.ec2.subnet]), storage.efs(), storage.volume()):
        storage.mount(cluster, external)
    cluster.update_config(cluster.config)
    return cluster


def create_cluster(aws, cluster, folder):
    """The request to CloudFormation. The stand-in's own stack steps aside meanwhile, as it has the name."""
    site, config = aws.site(), folder / "config.yaml"
    config.write_text(yaml.safe_dump(cluster.config))
    # Without this, pcluster sets the bucket up, to refuse plain HTTP.
    features = json.dumps({"bootstrapped_features": ["basic", "export-logs"]})
    site.client("s3").put_object(Bucket=cluster.bucket, Key="parallelcluster/.bootstrapped", Body=features)
    stacks = site.services.cloudformation.stacks
    ours = dict(stacks)
    stacks.clear()

    command = [PCLUSTER, "create-cluster", "-n", NAME, "-c", config, "--suppress-validators", "ALL"]
    environment = os.environ | {"HOME": str(folder), "TMPDIR": str(folder)}
    done = subprocess.run(command, env=environment, cwd=folder, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stdout + done.stderr

    stacks.clear()
    stacks.update(ours)
    [request] = [call.params for call in aws.calls if call.operation == "CreateStack"]
    return request


def synthesised(s3, bucket, request):
    """The root template with its parameters' values, and every stack's resources by its logical id, "" for the root."""

    def load(key):
        return yaml.load(s3.get_object(Bucket=bucket, Key=key)["Body"], getattr(yaml, "CSafeLoader", yaml.SafeLoader))

    root = load(request["TemplateURL"].partition(".amazonaws.com/")[2])
    parameters = {name: each.get("Default") for name, each in root["Parameters"].items()}
    parameters |= tag_map(request["Parameters"], "ParameterKey", "ParameterValue")
    stacks = {"": root["Resources"]}
    for logical_id, resource in root["Resources"].items():
        if resource["Type"] == STACK:
            key = re.search(r"AssetParameters\w+S3VersionKey\w+", str(resource["Properties"]["TemplateURL"]))[0]
            stacks[logical_id] = load(parameters[key].removesuffix("||"))["Resources"]
    return SimpleNamespace(tags=tag_map(request["Tags"]), parameters=parameters, outputs=root["Outputs"], stacks=stacks)


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    lacking = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
    if not PCLUSTER.exists():
        lacking("run `make .tools/pcluster/.installed` first")
    if not shutil.which("node"):
        lacking("the real pcluster needs Node.js, and node is not on PATH")
    with standin.served() as aws:
        site = aws.site()
        cluster = build(site)
        request = create_cluster(aws, cluster, tmp_path_factory.mktemp("pcluster"))
        yield SimpleNamespace(aws=aws, ours=cluster, real=synthesised(site.client("s3"), cluster.bucket, request))


@pytest.fixture
def site(world):
    return world.aws.site()


@pytest.fixture
def ours(world):
    return world.ours


@pytest.fixture
def real(world):
    return world.real


@pytest.fixture
def scan(world, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HPC_WARDEN_JOURNAL", str(tmp_path / "journal.db"))

    def run(policy="tags: {}"):
        Path("policy.yaml").write_text(policy)
        return json.loads(CliRunner().invoke(main, ["scan", "--format", "json"], catch_exceptions=False).stdout)

    return run


def of_type(real, kind):
    """The properties of each such resource, in any stack."""
    every = (each for resources in real.stacks.values() for each in resources.values())
    return [each["Properties"] for each in every if each["Type"] == kind]


def launch_template(real, names):
    wanted = "-".join([NAME, *names])
    [found] = [each for each in of_type(real, "AWS::EC2::LaunchTemplate") if each.get("LaunchTemplateName") == wanted]
    return found["LaunchTemplateData"]


def is_retained(resource, kind):
    return (resource["Type"], resource.get("DeletionPolicy")) == (kind, "Retain")


def comparable(tags):
    """Without those that only AWS adds, which no template has."""
    return {k: "" if k in DESCRIPTIVE_TAGS else v for k, v in tags.items() if not k.startswith("aws:")}


def timeless(text):
    return re.sub(r"20\d{10}(\d\d)?$", "<time>", text)


def stacks_of(site, cluster):
    """By logical id, as `synthesised` has them."""
    known, resources = site.services.cloudformation.stacks, cluster.stack.resources
    nested = {
        name: known[each["PhysicalResourceId"]] for name, each in resources.items() if each["ResourceType"] == STACK
    }
    return {"": cluster.stack, **nested}


def test_the_stack_has_the_same_tags(ours, real):
    assert ours.stack.tags == real.tags


def test_its_parameters_are_real_ones_with_values_of_the_same_form(ours, real):
    def form(parameters):
        varying = {
            "ConfigVersion": bool(parameters["ConfigVersion"]),
            "ArtifactS3RootDirectory": re.sub(r"-[a-z0-9]{16}$", "-<random>", parameters["ArtifactS3RootDirectory"]),
            "ClusterCWLogGroup": timeless(parameters["ClusterCWLogGroup"]),
        }
        return {name: parameters[name] for name in ours.stack.parameters} | varying

    assert form(ours.stack.parameters) == form(real.parameters)
    assert real.stacks[""]["CloudWatchLogGroup"]["Properties"]["LogGroupName"] == real.parameters["ClusterCWLogGroup"]


def test_the_product_finds_the_real_config_by_the_real_parameters(site, ours, real, scan, monkeypatch):
    key = ours.config_key.replace(
        *(each["ArtifactS3RootDirectory"] for each in (ours.stack.parameters, real.parameters))
    )
    site.client("s3").put_object(Bucket=ours.bucket, Key=key, Body="rolled: back")
    monkeypatch.setattr(ours.stack, "parameters", real.parameters)

    findings = scan("clusters: [{match: {name: lab-one}, queues: {batch: [cpu], gpu-a: [cpu, a10]}}]")["findings"]

    [drift] = [each for each in findings if each["rule"].startswith(("mappings.", "coverage."))]
    assert (drift["resource"], "any-size" in drift["summary"], key in drift["remedy"]) == ("batch", True, True)


def test_its_outputs_name_the_same_resources(ours, real):
    def resolved(value):
        match value:
            case {"Ref": logical_id}:
                return ours.stack.resources[logical_id]["PhysicalResourceId"]
            case {"Fn::Join": [separator, parts]}:
                return separator.join(map(resolved, parts))
        return value

    wanted = ["HeadNodeInstanceID", *(name for name in real.outputs if name.endswith("Ids"))]

    assert ours.stack.outputs == {name: resolved(real.outputs[name]["Value"]) for name in wanted}
    assert len(wanted) == 5


def test_its_stacks_nest_alike_and_each_of_its_resources_is_a_real_one(site, ours, real):
    stacks = stacks_of(site, ours)

    assert stacks.keys() == real.stacks.keys()
    for name, stack in stacks.items():
        types = {logical_id: each["ResourceType"] for logical_id, each in stack.resources.items()}
        assert types == {logical_id: real.stacks[name][logical_id]["Type"] for logical_id in types}


@pytest.mark.parametrize("nested", [False, True])
def test_the_resources_that_it_fails_at_are_real_ones(world, real, nested):
    site = world.aws.site(region="eu-west-1")
    cluster = site.parallelcluster(NAME)
    cluster.fail(nested=nested)

    for name, stack in stacks_of(site, cluster).items():
        types = {timeless(logical_id): each["ResourceType"] for logical_id, each in stack.resources.items()}
        declared = {timeless(logical_id): each["Type"] for logical_id, each in real.stacks[name].items()}
        assert types == {logical_id: declared[logical_id] for logical_id in types}


def test_what_the_stacks_make_and_bill_for_is_there_with_the_same_tags_and_fate(site, ours, real):
    billed = re.compile(r"::(FileSystem|Volume|EIP|LoadBalancer)$")
    stacks, compared = stacks_of(site, ours), 0
    addresses = {each["PublicIp"]: id_ for id_, each in site.services.ec2.records.items() if "PublicIp" in each}

    for name, resources in real.stacks.items():
        for logical_id, resource in resources.items():
            if billed.search(resource["Type"]) or logical_id == "CloudWatchLogGroup":
                physical_id = stacks[name].resources[logical_id]["PhysicalResourceId"]
                id_, properties = addresses.get(physical_id, physical_id), resource["Properties"]
                declared = tag_map(properties.get("Tags", properties.get("FileSystemTags", [])))
                assert comparable(site.tags(id_)) == real.tags | declared
                assert (id_ not in ours.deleted_with_it) == (resource.get("DeletionPolicy") == "Retain")
                compared += 1

    assert compared == 8


def test_retained_storage_keeps_a_security_group_that_admits_its_members(real):
    """The upgrade's steps give that group to the new cluster's nodes."""
    resources = real.stacks[""]
    [storage] = [id_ for id_, each in resources.items() if is_retained(each, "AWS::EFS::FileSystem")]
    group = f"{storage}SecurityGroup"
    rules = [each["Properties"] for each in resources.values() if is_retained(each, "AWS::EC2::SecurityGroupIngress")]

    assert is_retained(resources[group], "AWS::EC2::SecurityGroup")
    assert [(each["GroupId"], each["SourceSecurityGroupId"]) for each in rules] == [({"Ref": group},) * 2]


def test_the_head_node_its_volume_and_its_interface_have_the_same_tags(site, ours, real):
    head, interface = (real.stacks[""][name]["Properties"] for name in ("HeadNode", "HeadNodeENI"))
    declared = comparable(tag_map(head["Tags"]))

    assert comparable(ours.head.tags) == real.tags | declared
    assert (head["PropagateTagsToVolumeOnCreation"], comparable(site.tags(ours.head.volume))) == (True, declared)
    assert comparable(site.tags(ours.head.interface)) == real.tags | tag_map(interface.get("Tags", []))


def test_its_launch_templates_have_the_same_names(site, real):
    ec2 = site.services.ec2
    named = {each.get("LaunchTemplateName") for each in of_type(real, "AWS::EC2::LaunchTemplate")}

    # CloudFormation names the head node's.
    assert {ec2.records[id_]["LaunchTemplateName"] for id_ in ec2.template_versions} == named - {None}
    assert len(named) == len(TEMPLATES) + 1


@pytest.mark.parametrize("names", TEMPLATES, ids="/".join)
def test_a_launch_template_names_the_same_image_type_profile_and_groups(site, real, names):
    def gist(data, is_made_by_a_stack):
        needs = [data["IamInstanceProfile"]["Name"], *data["NetworkInterfaces"][0]["Groups"]]
        return data["ImageId"], data.get("InstanceType"), ["made" if is_made_by_a_stack(x) else x for x in needs]

    [version] = site.client("ec2").describe_launch_template_versions(
        LaunchTemplateName="-".join([NAME, *names]), Versions=["$Latest"]
    )["LaunchTemplateVersions"]
    made = (site.services.ec2.security_group, f"{NAME}-InstanceProfile")

    assert gist(version["LaunchTemplateData"], lambda id_: id_.startswith(made)) == gist(
        launch_template(real, names), lambda value: isinstance(value, dict)
    )


@pytest.mark.parametrize("names", TEMPLATES, ids="/".join)
def test_a_node_its_volume_and_its_interface_start_with_the_same_tags(site, ours, real, names):
    data = launch_template(real, names)
    wanted = {"network-interface": {}} | {x["ResourceType"]: tag_map(x["Tags"]) for x in data["TagSpecifications"]}
    [node] = ours.login_nodes if names == ("login",) else ours.launch(1, *names)
    if names == ("login",):
        [group] = of_type(real, "AWS::AutoScaling::AutoScalingGroup")
        wanted["instance"] |= tag_map([tag for tag in group["Tags"] if tag["PropagateAtLaunch"]])
        assert node.tags["aws:autoscaling:groupName"] == group["AutoScalingGroupName"]

    parts = {"instance": node.id, "volume": node.volume, "network-interface": node.interface}

    assert {kind: comparable(site.tags(id_)) for kind, id_ in parts.items()} == {
        kind: comparable(tags) for kind, tags in wanted.items()
    }
    assert node.launch.image == data["ImageId"]


def test_its_alarms_have_the_same_names_and_treat_silence_alike(site, ours, real):
    found = site.client("cloudwatch").describe_alarms(AlarmTypes=["MetricAlarm", "CompositeAlarm"])
    alarms = of_type(real, "AWS::CloudWatch::Alarm")

    def gist(alarms, head):
        of_head = {"Name": "InstanceId", "Value": head}
        return {each["AlarmName"]: (each["TreatMissingData"], of_head in each["Dimensions"]) for each in alarms}

    assert gist(found["MetricAlarms"], ours.head.id) == gist(alarms, {"Ref": "HeadNode"})
    assert [each["AlarmName"] for each in found["CompositeAlarms"]] == [
        each["AlarmName"] for each in of_type(real, "AWS::CloudWatch::CompositeAlarm")
    ]


def test_the_alarms_have_the_limits_that_messages_give(real):
    alarms = {each["AlarmName"].rpartition("-")[2]: each for each in of_type(real, "AWS::CloudWatch::Alarm")}
    heartbeat = alarms["ClustermgtdHeartbeat"]

    assert [alarms[name]["Threshold"] for name in ("Cpu", "Mem", "Disk")] == [90] * 3
    assert heartbeat["Period"] * heartbeat["DatapointsToAlarm"] == 10 * 60
    assert not any("AlarmActions" in each for each in alarms.values())


def test_the_fleets_table_has_the_same_name_and_key(site, ours, real):
    table, declared = site.client("dynamodb").describe_table(TableName=ours.table)["Table"], real.stacks[""]
    members = ("TableName", "KeySchema", "AttributeDefinitions")

    assert [table[each] for each in members] == [declared["DynamoDBTable"]["Properties"][each] for each in members]


def test_the_product_counts_every_metric_of_failed_launches(site, real, scan):
    filters = [each for each in of_type(real, "AWS::Logs::MetricFilter") if "launch-failure" in each["FilterPattern"]]
    for power, [metric] in enumerate(each["MetricTransformations"] for each in filters):
        [dimension] = metric["Dimensions"]
        assert dimension["Value"] == "$.cluster-name"
        point = {"MetricName": metric["MetricName"], "Dimensions": [{"Name": dimension["Key"], "Value": NAME}]}
        site.client("cloudwatch").put_metric_data(
            Namespace=metric["MetricNamespace"], MetricData=[point | {"Value": 2**power}]
        )

    findings = [each for each in scan()["findings"] if each["rule"] == "health.launch-failures"]

    assert len(filters) == 5
    assert sum(int(re.search(r"(\d+) launch", each["summary"])[1]) for each in findings) == 2 ** len(filters) - 1
