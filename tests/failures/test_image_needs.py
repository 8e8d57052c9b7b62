"""An AMI that lacks what the group's own settings need."""

import pytest

from hpc_warden.model.instance_types import architecture, has_nvidia_gpu
from tests.stored import stored_findings

LIFECYCLE = {"nodeLifecycleActions": {"stages": {"nodeReady": [{"name": "mount"}]}}}
MONITORING = {"instanceHealthChecks": {"healthMonitoring": {"mode": "STANDARD"}}}
DEEP_CHECKS = {"instanceHealthChecks": {"deepHealthChecks": {"onStart": {"profile": "QUICK"}}}}
NO_CHECKS = {"instanceHealthChecks": {"healthMonitoring": {"mode": "NONE"}}}
PLAIN = "al2023-ami-2023.9.20261201.0-kernel-6.1-x86_64"
ECS = "al2023-ami-ecs-hvm-2023.0.20261201-kernel-6.1-x86_64"


def told(result):
    found = (each for each in result.findings if each["rule"] == "versions.image")
    return sorted((each["resource"], each["severity"]) for each in found)


def said(result):
    return " ".join(f"{each['summary']} {each['remedy']}" for each in result.findings)


def with_agent(site, agent):
    return site.image(description=f"PCS Agent: {agent}-1. Slurm: 25.11.8-2, 26.05.5-2.")


def queued(site, settings=None, **options):
    cluster = site.pcs("research")
    group = cluster.group("cpu", **options)
    group.record.update(settings or {})
    cluster.queue("batch", [group])
    return group


@pytest.mark.parametrize(
    ("expected", "names"),
    [
        ("arm64", "a1 c7gn.large hpc7g im4gn is4gen x2gd g5g t4g.nano ml.c8g.large p6e-gb200.36xlarge default_arm64"),
        ("x86_64", "c5 g4dn g6e gr6 hpc8a c7i-flex.large p6-b200.48xlarge p5en inf2 dl2q ml.g5.xlarge optimal"),
        ("", "mac2 mac2-m2.metal u-6tb1.metal p7-verarubin trn3 novel"),
    ],
)
def test_a_types_name_gives_its_architecture_or_nothing(expected, names):
    assert {name: architecture(name) for name in names.split()} == dict.fromkeys(names.split(), expected)


def test_only_nvidia_families_need_the_driver():
    names = ["p5.48xlarge", "g4dn", "gr6", "ml.g5.xlarge", "g4ad", "c7g", "trn2", "optimal"]

    assert list(filter(has_nvidia_gpu, names)) == names[:4]


def test_the_wrong_architecture_is_critical_only_where_no_node_can_boot(site, as_json):
    queued(site, instance_type="hpc7g.16xlarge").cluster.group("parked", instance_type="c7g.large", maximum=0)
    site.batch.environment("all", image=site.image(architecture="arm64"), instance_types=["optimal", "c7i"])
    site.batch.environment("some", image=site.image(), instance_types=["c7g", "c7i"])
    site.batch.environment("fits", image=site.image(architecture="arm64"), instance_types=["default_arm64"])
    site.batch.environment("unknown", image=site.image(), instance_types=["p7-verarubin"])
    custom = site.parallelcluster_image(cookbook="3.16.1")
    site.parallelcluster("lab", queues={"arm": {"a": "c8g.large"}}, queue_images={"arm": custom})
    pod = site.hyperpod("train", groups={})
    pod.group("grace", instance_type="ml.p6e-gb200.36xlarge", CurrentImageId=site.image(), ImageVersionStatus=None)

    result = as_json("scan")

    assert told(result) == [*((name, "critical") for name in ("all", "arm", "cpu", "grace")), ("some", "warning")]
    assert "is built for x86_64, and cannot boot on hpc7g.16xlarge" in said(result)


def test_a_group_on_the_wrong_architecture_is_announced_and_rolled_to_the_right_one(site, deploy):
    group, approved = queued(site, instance_type="c7g.large"), site.pcs_image(architecture="arm64")
    stack = deploy(f"clusters: [{{images: {{cpu: {approved}}}}}]")

    stack.run()
    headlines = [each.headline for each in stack.findings("versions.image") if each.urgent]
    stack.run(3)

    assert headlines == ["node group cpu cannot boot its AMI"]
    assert (group.image, stack.findings("versions")) == (approved, [])


def test_an_ami_that_cannot_boot_is_not_mended_by_parking_its_group(site, deploy):
    group, stack = queued(site, instance_type="c7g.large"), deploy()
    stack.run()

    group.record["scalingConfiguration"]["maxInstanceCount"] = 0
    stack.run()

    records = [record for record in stored_findings(stack.store) if record.finding.rule == "versions.image"]
    assert [record.ending for record in records] == ["unchecked"]


@pytest.mark.parametrize(
    ("settings", "agent", "lacks"),
    [
        (LIFECYCLE, "1.4.1", "lifecycle actions (1.5.0 or newer)"),
        (LIFECYCLE, "1.5.0", ""),
        (LIFECYCLE, "1.10.0", ""),
        (MONITORING, "1.5.1", "instance health checks (1.6.0 or newer)"),
        (DEEP_CHECKS, "1.5.1", "instance health checks (1.6.0 or newer)"),
        (MONITORING, "1.6.0", ""),
        (NO_CHECKS, "1.0.0", ""),
    ],
)
def test_the_agent_must_be_new_enough_for_the_features_in_use(site, as_json, settings, agent, lacks):
    queued(site, settings, image=with_agent(site, agent))

    result = as_json("scan")

    assert told(result) == ([("cpu", "warning")] if lacks else [])
    assert lacks in said(result)


@pytest.mark.parametrize(
    ("settings", "image", "reason"),
    [
        (LIFECYCLE, lambda site: with_agent(site, "1.4.1"), "has agent 1.4.1, too old for lifecycle actions"),
        ({}, lambda site: site.image(PLAIN, amazon=True), "without the software for PCS"),
        ({}, lambda site: site.parallelcluster_image(), "is AWS's image for ParallelCluster"),
        # The AMI that the group has is gone, so only its instance types tell the architecture.
        ({"amiId": "ami-0123456789abcdef0"}, lambda site: site.pcs_image(architecture="arm64"), "is built for arm64"),
    ],
)
def test_an_approved_ami_that_lacks_something_is_neither_rolled_to_nor_advised(
    site, aws, as_json, settings, image, reason
):
    queued(site, settings)
    approved = image(site)

    result = as_json("apply", "--yes", policy=f"clusters: [{{images: {{cpu: {approved}}}}}]")

    assert [(change["state"], reason in change["reason"]) for change in result.changes] == [("held", True)]
    assert (aws.writes, f"--ami-id {approved}" in said(result)) == ([], False)


def test_only_a_name_that_aws_gave_shows_that_software_is_missing(site, as_json):
    site.batch.environment("plain", image=site.image(PLAIN, amazon=True))
    site.batch.environment("look-alike", image=site.image(PLAIN))
    site.batch.environment("eks", kind="EKS", image_type="EKS_AL2023", image=site.image(ECS, amazon=True))
    site.batch.environment("no-driver", image=site.image(ECS, amazon=True), instance_types=["c7i", "g6"])
    site.batch.environment("own-driver", image=site.image(ECS), instance_types=["g6"])
    two = site.batch.environment("two-types", image=site.image(ECS, amazon=True), instance_types=["c7i", "g6"])
    two.record["computeResources"]["ec2Configuration"].append({"imageType": "ECS_AL2023_NVIDIA"})

    result = as_json("scan")

    assert told(result) == [("eks", "warning"), ("no-driver", "warning"), ("plain", "warning")]
    assert "has no NVIDIA driver for g6" in said(result)


def test_batchs_own_image_types_are_held_against_the_instance_types(site, as_json):
    site.batch.environment("may-lack-driver", instance_types=["g6"])
    site.batch.environment("lacks-driver", instance_types=["g6"]).launch(instance_type="g6.xlarge")
    site.batch.environment("gpu", instance_types=["g6"], image_type="ECS_AL2023_NVIDIA").launch(
        instance_type="g6.xlarge"
    )
    site.batch.environment("batch-chooses", instance_types=["g6"], image_type=None)
    site.batch.environment("old-gpu", instance_types=["p3.2xlarge"], image_type="ECS_AL2023_NVIDIA")
    site.batch.environment("graviton-gpu", instance_types=["g5g"], image_type="ECS_AL2023_NVIDIA")
    site.batch.environment("a1", instance_types=["a1"])

    warnings = [(name, "warning") for name in ("a1", "graviton-gpu", "lacks-driver", "old-gpu")]
    assert told(as_json("scan")) == sorted([*warnings, ("may-lack-driver", "info")])


def test_a_parallelclusters_amis_must_have_its_system_and_a_driver_for_its_gpus(site, as_json):
    ubuntu = site.parallelcluster_image(cookbook="3.16.1")
    site.services.ec2.tags[ubuntu]["parallelcluster:os"] = "ubuntu2404"
    images = {"other-os": ubuntu, "own-driver": site.parallelcluster_image(cookbook="3.16.1")}
    queues = {"other-os": ["cpu"], "own-driver": {"a": "p3.8xlarge"}, "official": {"a": "p3.2xlarge"}}
    site.parallelcluster("lab", queues=queues, queue_images=images)

    result = as_json("scan")

    assert told(result) == [("lab", "warning"), ("other-os", "warning")]
    assert "has Ubuntu 24.04, where the config names Amazon Linux 2023" in said(result)
    assert "does not support p3.2xlarge." in said(result)


def test_a_disabled_ami_can_be_enabled_by_its_owner_alone(site, as_json):
    own, shared = site.image(), site.image(owner="444455556666")
    for name, image in (("own", own), ("shared", shared)):
        site.batch.environment(name, image=image)
        site.client("ec2").disable_image(ImageId=image)

    result = as_json("scan")
    site.client("ec2").enable_image(ImageId=own)

    assert told(result) == [("own", "critical"), ("shared", "critical")]
    assert [image for image in (own, shared) if f"enable-image --image-id {image}" in said(result)] == [own]
    assert told(as_json("scan")) == [("shared", "critical")]
