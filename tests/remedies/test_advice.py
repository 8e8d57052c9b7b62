"""Advice that would harm, or would not work, in the state that the resource is in."""

import json
import subprocess

import pytest
from botocore import xform_name

from hpc_warden_standin import events
from tests.remedies.commands import CHOICES, PCLUSTER_PYTHON, aws_call, commands, faults, needs_pcluster, words
from tests.remedies.estate import GONE_IMAGE

OWNER = "tags: {Owner: {default: lab}}"


@pytest.fixture
def remedy(as_json):
    """The one remedy that `scan` gives for a rule and resource."""

    def run(rule, resource, policy=""):
        findings = as_json("scan", policy=policy or "version: 1").findings
        (found,) = {f["remedy"] for f in findings if (f["rule"], f["resource"]) == (rule, resource)}
        assert faults(found) == []
        return found

    return run


def requests(remedy):
    """By operation, what its `aws` commands ask for."""
    return {call.operation: call.params for call in map(aws_call, commands(remedy, "aws"))}


def follow(site, remedy):
    for call in map(aws_call, commands(remedy, "aws")):
        getattr(site.client(call.service), xform_name(call.operation))(**call.params)


def test_a_failed_2x_stack_is_deleted_by_id_and_its_healthy_namesake_is_not_named(site, remedy):
    old, healthy = site.parallelcluster("hpc", version="2.11.9"), site.parallelcluster("hpc")
    old.set_status("DELETE_FAILED", "A security group is in use")
    text = remedy("health.failed", "hpc")
    assert requests(text)["DeleteStack"] == {"StackName": old.id}
    assert (commands(text, "pcluster"), healthy.id in text) == ([], False)


@pytest.mark.parametrize("status", ["UPDATE_FAILED", "UPDATE_ROLLBACK_COMPLETE", "IMPORT_ROLLBACK_COMPLETE"])
def test_a_cluster_that_still_works_is_not_to_be_deleted(site, remedy, status):
    site.parallelcluster("hpc").set_status(status, "It went wrong")
    assert "delete" not in remedy("health.failed", "hpc").lower()


def test_replacing_a_hyperpod_node_destroys_all_of_its_volumes(site, remedy):
    pod = site.hyperpod("train")
    pod.set_node(node := pod.nodes["workers"][0], "Failure")
    text = remedy("health.nodes", "workers")
    assert requests(text) == {"BatchReplaceClusterNodes": {"ClusterName": pod.arn, "NodeIds": [node]}}
    assert "all of their volumes" in text


@pytest.mark.parametrize("legacy", [False, True])
def test_a_slurm_controller_is_not_to_be_replaced(site, remedy, legacy):
    pod = site.hyperpod("train", legacy=legacy)
    pod.set_node(pod.nodes["controller"][0], "Failure")
    text = remedy("health.nodes", "controller")
    assert "BatchReplaceClusterNodes" not in requests(text)
    assert "controller cannot be replaced" in text


def test_a_controller_that_the_health_agent_reports_is_not_to_be_replaced_with_the_workers(site, deploy):
    pod, stack = site.hyperpod("train"), deploy()
    stack.run()
    stack.put(*(events.hyperpod_node_health(pod, pod.nodes[group][0]) for group in ("controller", "workers")))
    stack.run()
    (finding,) = stack.findings("health.nodes")
    assert requests(finding.remedy)["BatchReplaceClusterNodes"]["NodeIds"] == pod.nodes["workers"][:1]


def test_hyperpod_partition_drift_warns_of_all_that_an_update_changes(site, remedy):
    pod = site.hyperpod("train", groups={"a": 1, "b": 1})
    text = remedy("mappings.drift", "a", "clusters: [{match: {name: train}, queues: {a: [b]}}]")
    assert requests(text)["UpdateCluster"] == {"ClusterName": pod.arn}
    assert [word for word in ("InstanceCount", "ImageReleaseVersion", "AutoPatchConfig") if word not in text] == []


def test_tagging_a_batch_environment_through_its_stack_would_replace_it(site, as_json):
    spot = site.batch.environment("spot", stack="infrastructure")
    (change,) = (each for each in as_json("plan", policy=OWNER).changes if each["ids"] == [spot.arn])
    findings = as_json("scan").findings
    (finding,) = (each for each in findings if each["summary"].startswith("Compute environment spot: missing"))
    for text in (finding["remedy"], change["reason"]):
        assert ("replaces" in text, "override_stacks" in text, "infrastructure" in text) == (True, True, True)


def test_tagging_a_batch_queue_through_its_stack_replaces_nothing(site, remedy):
    site.batch.queue("genomics", stack="infrastructure")
    assert "replaces" not in remedy("tags.missing", "genomics", OWNER)


@pytest.mark.parametrize(
    "options",
    [{"strategy": "BEST_FIT"}, {"strategy": None}, {"service_role": "arn:aws:iam::123456789012:role/batch"}],
    ids=["best fit", "best fit by default", "own role"],
)
def test_an_environment_that_batch_cannot_update_in_place_is_swapped_for_a_new_one(site, remedy, options):
    old, other = site.batch.environment("old", image=GONE_IMAGE, **options), site.batch.environment("b")
    queue = site.batch.queue("genomics", [other, old])
    text = remedy("versions.image", "old")
    asked = requests(text)
    assert "blue/green" in text
    assert asked["UpdateComputeEnvironment"] == {"computeEnvironment": old.arn, "state": "DISABLED"}
    first, second = asked["UpdateJobQueue"]["computeEnvironmentOrder"]
    assert (asked["UpdateJobQueue"]["jobQueue"], first) == (queue.arn, {"order": 1, "computeEnvironment": other.arn})
    assert second["computeEnvironment"].endswith("/new")


@pytest.mark.parametrize(
    ("policy", "grace"),
    [
        (None, "after 30 minutes"),
        ({"terminateJobsOnUpdate": False, "jobExecutionTimeoutMinutes": 5}, "after 5 minutes"),
        ({"terminateJobsOnUpdate": True, "jobExecutionTimeoutMinutes": 30}, "at once"),
    ],
)
def test_an_update_in_place_gives_the_environments_own_grace(site, remedy, policy, grace):
    old = site.batch.environment("old", image=GONE_IMAGE, update_policy=policy)
    text = remedy("versions.image", "old")
    choices = [{"imageType": "ECS_AL2023", "imageIdOverride": CHOICES["ami"]}]
    update = {"computeEnvironment": old.arn, "computeResources": {"ec2Configuration": choices}}
    assert (requests(text), grace in text) == ({"UpdateComputeEnvironment": update}, True)
    assert ("30 minutes" in text) == (policy is None)


def test_a_stack_owned_queue_is_not_left_to_apply(site, remedy):
    cluster = site.pcs("research")
    cluster.queue("batch", [cluster.group("old")], stack="infrastructure")
    cluster.group("new")
    text = remedy("mappings.drift", "batch", "clusters: [{match: {name: research}, queues: {batch: [new]}}]")
    assert ("hpc-warden apply" in text, "infrastructure" in text, "override_stacks" in text) == (False, True, True)


def test_a_login_group_is_not_left_to_apply(aws, site, remedy):
    login, approved = site.pcs("research").group("login", minimum=1, maximum=1), site.pcs_image()
    text = remedy(
        "versions.image", "login", f"clusters: [{{match: {{name: research}}, images: {{login: {approved}}}}}]"
    )
    assert ("hpc-warden apply" in text, "sessions" in text) == (False, True)
    follow(site, text)
    aws.settle()
    assert login.image == approved


def test_a_blocked_tag_is_not_left_to_apply(site, remedy):
    site.pcs("research", tags={f"key{n}": "x" for n in range(50)})
    assert remedy("tags.missing", "research", OWNER) == "First correct what its tags.blocked finding names."
    assert remedy("tags.blocked", "research", OWNER).startswith("Remove a tag")


def test_what_is_being_deleted_needs_no_tag(site, as_json):
    site.pcs("research", status="DELETING")
    site.parallelcluster("lab").set_status("DELETE_IN_PROGRESS")
    site.hyperpod("train", status="Deleting")
    site.batch.environment("spot", status="DELETING")
    site.batch.queue("genomics", status="DELETING")
    findings = as_json("scan", policy="tags: {Owner: , Team: {default: a}}").findings
    assert [f for f in findings if f["rule"].startswith("tags.")] == []


def test_the_commands_for_logs_join_up(site, remedy):
    cluster = site.pcs("research")
    calls = [aws_call(command) for command in commands(remedy("coverage.logs-off", "research"), "aws")]
    group, destination, *rest = (call.params for call in calls)
    sources, deliveries = rest[::2], rest[1::2]
    target = destination["deliveryDestinationConfiguration"]["destinationResourceArn"]
    assert target == site.place.arn("logs", f"log-group:{group['logGroupName']}")
    assert [(each["resourceArn"], each["logType"]) for each in sources] == [
        (cluster.arn, "PCS_SCALING_LOGS"),
        (cluster.arn, "PCS_JOBCOMP_LOGS"),
    ]
    arn = site.place.arn("logs", f"delivery-destination:{destination['name']}")
    assert deliveries == [{"deliverySourceName": each["name"], "deliveryDestinationArn": arn} for each in sources]


def test_a_log_that_goes_elsewhere_keeps_its_source(site, remedy):
    cluster = site.pcs("research")
    cluster.deliver_logs("PCS_SCALING_LOGS", to_s3=True)
    cluster.deliver_logs("PCS_JOBCOMP_LOGS")
    asked = requests(remedy("coverage.logs-off", "research"))
    assert "PutDeliverySource" not in asked
    assert asked["CreateDelivery"]["deliverySourceName"] == site.services.logs.sources[0]["name"]


def test_a_missing_instance_profile_is_named_and_its_group_updated_by_id(site, remedy):
    group = site.pcs("research").group("cpu", profile="arn:aws:iam::123456789012:instance-profile/AWSPCS-gone")
    text = remedy("health.dependency", "cpu")
    update = requests(text)["UpdateComputeNodeGroup"]
    assert (update["computeNodeGroupIdentifier"], "iamInstanceProfileArn" in update) == (group.id, True)
    assert "AWSPCS-gone" in text


def test_a_missing_security_group_is_replaced_and_the_others_kept(site, remedy):
    cluster = site.pcs("research")
    cluster.group("cpu", managed=True, security_groups=[cluster.security_group, "sg-0123456789abcdef0"])
    sent = requests(remedy("health.dependency", "cpu"))["UpdateComputeNodeGroup"]["securityGroupIds"]
    assert (sent[0], len(sent), "sg-0123456789abcdef0" in sent) == (cluster.security_group, 2, False)


@pytest.mark.parametrize("key", ["CostCenter", "Cost Center"])
@pytest.mark.parametrize("kind", ["pcs", "hyperpod", "queue", "environment"])
def test_the_command_for_a_missing_cluster_tag_sets_it_there_and_nowhere_else(site, remedy, kind, key):
    build = getattr(site if kind in ("pcs", "hyperpod") else site.batch, kind)
    lacking, other = build("lacking"), build("other")
    text = remedy("tags.missing", "lacking", f"tags: {{{key}: }}")
    follow(site, text)
    assert (site.tags(lacking.arn), site.tags(other.arn), "lacking" in text) == ({key: "10002"}, {}, True)


@pytest.mark.parametrize("value", ["a b", "it's", 'say "a", b=[c]', "$(id) `id` \\", "größe", "007"])
def test_a_tags_value_reaches_the_command_as_it_is(site, remedy, value):
    (node,) = site.parallelcluster("lab", tags={"Owner": value}).launch(volume_tags={"Owner": value})
    text = remedy("tags.missing", "batch/cpu", "tags: {Owner: }")
    assert requests(text)["CreateTags"] == {"Resources": [node.interface], "Tags": [{"Key": "Owner", "Value": value}]}


def test_a_command_for_nodes_overwrites_no_value_that_one_of_them_keeps(site, remedy):
    group = site.pcs("research").group("cpu", tags={"Owner": "lab", "Team": "a"})
    own = {"Owner": "mine"}
    bare, kept = *group.launch(), *group.launch(tags=own, volume_tags=own, interface_tags=own)
    for _ in range(2):
        follow(site, remedy("tags.missing", "cpu", "tags: {Owner: {required: false}, Team: {required: false}}"))
    assert [(node.tags["Owner"], node.tags["Team"]) for node in (bare, kept)] == [("lab", "a"), ("mine", "a")]


def test_a_command_that_does_not_fit_is_left_out_and_not_cut(site, remedy):
    site.pcs("research")
    keys = ", ".join(f"Key{n}: {{default: {'x' * 200}}}" for n in range(20))
    assert "too long to show" in remedy("tags.missing", "research", f"tags: {{{keys}}}")


def test_a_queue_that_is_rewired_by_hand_keeps_its_settings(aws, site, remedy):
    cluster, settings = site.pcs("research"), {"AllowQos": "a,b", "MaxTime": "60"}
    queue = cluster.queue("batch", [cluster.group("old")], settings=settings)
    cluster.group("new")
    follow(site, remedy("mappings.drift", "batch", "clusters: [{match: {name: research}, queues: {batch: [new]}}]"))
    aws.settle()
    assert (queue.groups, queue.settings) == (["new"], settings)


def test_no_command_attaches_a_group_that_does_not_exist(site, remedy):
    site.batch.environment("spot")
    policy = "clusters: [{match: {platform: batch}, queues: {genomics: [spot, absent]}}]"
    text = remedy("mappings.missing-queue", "genomics", policy)
    assert (commands(text), "absent does not exist" in text) == ([], True)


@pytest.mark.parametrize("options", [{"architecture": "arm64"}, {"description": "Slurm: 24.11"}])
def test_no_command_sets_an_approved_ami_that_would_not_boot(site, remedy, options):
    cluster = site.pcs("research")
    cluster.queue("batch", [cluster.group("cpu")])
    policy = f"clusters: [{{match: {{name: research}}, images: {{cpu: {site.image(**options)}}}}}]"
    assert commands(remedy("versions.image", "cpu", policy)) == []


def test_no_command_spreads_an_ami_on_which_nodes_failed_to_boot(site, as_json):
    cluster, approved = site.pcs("research"), site.pcs_image()
    first = cluster.group("first", image=approved)
    cluster.queue("batch", [first, cluster.group("second")])
    for node in first.launch(3, age=600):
        node.terminate("Client.InstanceInitiatedShutdown")
    findings = as_json(
        "scan", policy=f"clusters: [{{match: {{name: research}}, images: {{'*': {approved}}}}}]"
    ).findings
    (text,) = (each["remedy"] for each in findings if (each["rule"], each["resource"]) == ("versions.image", "second"))
    assert (commands(text), "failed to boot" in text) == ([], True)


def test_a_parallelcluster_is_tagged_from_the_config_that_its_stack_runs(site, remedy):
    cluster = site.parallelcluster("lab", version="3.15.0")
    cluster.upload_config("Region: an update that rolled back")
    text = remedy("tags.missing", "lab", "tags: {Owner: }")
    saved = site.client("s3").get_object(**requests(text)["GetObject"])["Body"].read()
    assert b"SlurmQueues" in saved
    assert "`pip install aws-parallelcluster==3.15.0 six`" in text


@pytest.mark.parametrize(("version", "undeclared"), [("3.13.2", ["six", "setuptools<70"]), ("3.14.0", ["six"])])
def test_pcluster_is_installed_with_what_it_imports_and_does_not_declare(site, remedy, version, undeclared):
    site.parallelcluster("lab", version=version)
    text = remedy("mappings.missing-queue", "gpu", "clusters: [{match: {name: lab}, queues: {gpu: [a10]}}]")
    (install,) = commands(text, "pip")
    assert words(install) == ["pip", "install", f"aws-parallelcluster=={version}", *undeclared]


def with_queue_setting(cluster, path, value):
    section, key = path.split("/")
    cluster.config["Scheduling"]["SlurmQueues"][0].setdefault(section, {})[key] = value
    cluster.update_config(cluster.config)


@pytest.fixture(scope="module")
def update_policies():
    """Of a queue's settings, by path, from the real schema."""
    program = """
import json
from pcluster.schemas.cluster_schema import SlurmQueueSchema
queue = SlurmQueueSchema().fields
fields = [(name, each) for name in ("networking", "iam") for each in queue[name].schema.fields.values()]
print(json.dumps({f"{name.title()}/{each.data_key}": each.metadata["update_policy"].name for name, each in fields}))
"""
    return json.loads(subprocess.run([PCLUSTER_PYTHON, "-c", program], capture_output=True, check=True).stdout)


@needs_pcluster
@pytest.mark.parametrize(
    ("path", "lost"),
    [
        ("Networking/SubnetIds", ["subnet-0123456789abcdef0"]),
        ("Networking/SecurityGroups", ["sg-0123456789abcdef0"]),
        ("Networking/AdditionalSecurityGroups", ["sg-0123456789abcdef0"]),
        ("Networking/PlacementGroup", {"Name": "gone"}),
        ("Iam/InstanceRole", "arn:aws:iam::123456789012:role/gone"),
        ("Iam/InstanceProfile", "arn:aws:iam::123456789012:instance-profile/gone"),
    ],
)
def test_a_change_of_a_queues_setting_has_the_effect_that_pcluster_gives_it(update_policies, site, remedy, path, lost):
    with_queue_setting(site.parallelcluster("lab"), path, lost)
    effect = {
        "SUPPORTED": "Running jobs go on.",
        "COMPUTE_FLEET_STOP": "The fleet must be stopped first",
        # Without storage or a placement group of its own making.
        **dict.fromkeys(("MANAGED_FSX", "MANAGED_PLACEMENT_GROUP"), "QueueUpdateStrategy"),
    }[update_policies[path]]
    assert effect in remedy("health.dependency", "batch/cpu")


@pytest.mark.parametrize("is_managed", [True, False])
def test_a_cluster_that_manages_lustre_is_not_sent_to_another_subnet(site, remedy, is_managed):
    cluster = site.parallelcluster("lab")
    site.storage.managed(cluster) if is_managed else site.storage.mount(cluster, site.storage.lustre())
    with_queue_setting(cluster, "Networking/SubnetIds", ["subnet-0123456789abcdef0"])
    site.metric("ParallelCluster", "InsufficientCapacityErrors", {"ClusterName": "lab"}, [3])
    cluster.launch(age=3600)

    lost, starved = remedy("health.dependency", "batch/cpu"), remedy("health.launch-failures", "lab")

    assert ("a forced update destroys" in lost, bool(commands(lost, "pcluster"))) == (is_managed, not is_managed)
    assert ("another zone" in starved) is not is_managed


def test_a_login_pool_is_renamed_only_while_every_pool_is_stopped(site, remedy):
    site.parallelcluster("lab", login_nodes=1)
    site.services.ec2.remove(site.services.ec2.template_named("lab-login"))
    assert "every other pool" in remedy("health.dependency", "login pool login")


def test_a_parallelcluster_whose_tags_cannot_change_is_not_to_be_updated(site, remedy):
    site.parallelcluster("lab", version="3.14.0")
    text = remedy("tags.missing", "lab", "tags: {Owner: }")
    assert (commands(text, "pcluster"), "cannot change" in text) == ([], True)


def test_an_old_slurm_is_sent_to_the_guide_with_no_command_that_skips_its_steps(site, remedy):
    site.pcs("research", slurm="25.05")
    text = remedy("versions.end-of-life", "research")
    assert [command.split()[:3] for command in commands(text)] == [["hpc-warden", "upgrade", "research"]]
    assert "cannot be undone" in text


def test_termination_protection_is_lifted_on_the_instance_and_not_in_the_template(site, remedy):
    group = site.pcs("research").group("cpu")
    (node,) = group.launch(age=86400)
    group.log_scaling("TERMINATE_FAILED", "EC2_OPERATION_NOT_PERMITTED", instance_id=node.id)
    text = remedy("health.nodes", "cpu")
    lifted = {"InstanceId": node.id, "DisableApiTermination": {"Value": False}}
    assert (requests(text), "PCS ignores" in text) == ({"ModifyInstanceAttribute": lifted}, True)
