"""An AMI is judged wherever it comes from: any setting, a launch template, or the nodes that run."""

import pytest

from tests.stored import stored_findings
from tests.upgrade.asking import guide

GONE = "ami-0123456789abcdef0"
DAY = 86400


def of_images(result):
    """Above info, by resource."""
    found = {}
    for each in result.findings:
        if each["rule"].startswith("versions.") and each["severity"] != "info":
            assert each["resource"] not in found, each
            found[each["resource"]] = each
    return found


def environment(site, name="cpu", settings=None, **options):
    made = site.batch.environment(name, **{"image_status": None} | options)
    made.record["computeResources"] |= settings or {}
    return made


def with_template(template, version="1", **members):
    return {"launchTemplate": {"launchTemplateId": template, "version": version, **members}}


def approving(image, name="cpu"):
    return f"clusters: [{{images: {{{name}: {image}}}}}]"


def test_batch_takes_the_ami_from_the_setting_that_ranks_highest(site, as_json):
    good, lost = site.image(), site.template("lost", GONE)
    override = {"launchTemplateId": lost, "version": "1", "targetInstanceTypes": ["m7i"]}
    environment(site, "template", with_template(lost))
    environment(site, "by-name", {"launchTemplate": {"launchTemplateName": "lost"}})
    environment(site, "image-id", with_template(lost) | {"imageId": good})
    environment(site, "id-override", with_template(lost), image=good)
    environment(site, "batch-says-its-own", with_template(lost), image_status="LATEST")
    plain = with_template(site.template("plain"), overrides=[override])
    environment(site, "override", plain, image=good, instance_types=["c7i", "m7i"])

    found = of_images(as_json("scan"))

    assert {name: each["severity"] for name, each in found.items()} == dict.fromkeys(
        ["template", "by-name", "override"], "critical"
    )
    assert f"launch template {lost} version 1" in found["template"]["summary"]
    assert "For m7i" in found["override"]["remedy"]


def test_an_ami_that_overrides_leave_no_instance_type_for_may_be_gone(site, as_json):
    override = {"launchTemplateId": site.template("good", site.image()), "targetInstanceTypes": ["c7i"]}
    environment(site, settings={"launchTemplate": {"overrides": [override]}}, image=GONE)

    assert of_images(as_json("scan")) == {}


def test_a_template_without_an_ami_does_not_hide_amazon_linux_2(site, as_json):
    environment(site, "default", with_template(site.template("plain")), image_type="ECS_AL2")
    environment(site, "custom", with_template(site.template("own", site.image())), image_type="ECS_AL2")

    assert {name: each["rule"] for name, each in of_images(as_json("scan")).items()} == {
        "default": "versions.end-of-life"
    }


def test_a_template_is_read_once_however_many_environments_and_checks_use_it(site, aws, as_json):
    template = site.template("shared", site.image())
    for name in ("a", "b"):
        environment(site, name, with_template(template))

    as_json("scan")

    assert sum(call.operation == "DescribeLaunchTemplateVersions" for call in aws.calls) == 1


def test_while_templates_are_unread_nothing_recovers_and_other_amis_are_judged(site, aws, deploy):
    template = site.template("lost", GONE)
    for name in ("a", "b"):
        environment(site, name, with_template(template))
    stack = deploy()
    stack.run()

    aws.fail("ec2", "DescribeLaunchTemplateVersions", "UnauthorizedOperation")
    environment(site, "own", image=GONE)
    stack.run()

    assert sorted(each.resource for each in stack.findings("versions.image")) == ["a", "b", "own"]


def test_where_the_two_ami_settings_disagree_only_a_node_settles_which_is_used(site, as_json):
    environment(site, "idle", {"imageId": GONE}, image=site.image())
    environment(site, "busy", {"imageId": GONE}, image=site.image()).launch()

    found = of_images(as_json("scan"))

    assert [(name, each["severity"]) for name, each in found.items()] == [("idle", "warning")]
    assert "imageIdOverride" in found["idle"]["remedy"]
    assert "imageId=" in found["idle"]["remedy"]


def test_batch_keeps_the_version_that_latest_once_stood_for(site, as_json, cli):
    old, approved = site.image(), site.image()
    lagging = environment(site, "cpu", with_template(site.template("moved", old, approved), "$Latest"))
    lagging.image = old
    [node] = lagging.launch()
    environment(site, "unsure", with_template(site.template("lost", old, GONE), "$Latest"))

    found = of_images(as_json("scan", policy=approving(approved)))

    assert found["cpu"]["details"]["nodes"] == [node.id]
    assert f"{old}, which is not the approved AMI" in found["cpu"]["summary"]
    assert "updateToLatestImageVersion" in guide(cli, "cpu").command
    assert (found["unsure"]["severity"], "may be unable" in found["unsure"]["summary"]) == ("warning", True)


@pytest.mark.parametrize("image_type", [None, "ECS_AL2023", "ECS_AL2"])
def test_nodes_on_amazon_linux_2_are_told_once_whatever_the_image_type_says(site, as_json, cli, image_type):
    made = environment(site, image_type=image_type)
    made.image = site.image("amzn2-ami-ecs-hvm-2.0.20240109-x86_64-ebs", amazon=True)
    made.launch(2)

    finding = of_images(as_json("scan"))["cpu"]

    assert (finding["rule"], finding["severity"]) == ("versions.end-of-life", "critical")
    assert "Amazon Linux 2" in finding["summary"]
    assert "imageType=ECS_AL2023" in guide(cli, "cpu").command or image_type == "ECS_AL2023"


def test_a_default_ami_does_not_recover_because_its_nodes_have_ended(site, deploy):
    made = environment(site)
    made.image = site.image("al2023-ami-ecs-hvm-2023.0.20240109-kernel-6.1-x86_64", amazon=True, deprecated_in=-DAY)
    [node] = made.launch(age=DAY)
    stack = deploy()
    stack.run()
    [finding] = stack.findings("versions.image")

    node.terminate()
    stack.run()

    assert "deprecated since" in finding.summary
    assert [record.ending for record in stored_findings(stack.store) if record.finding.id == finding.id] == [
        "unchecked"
    ]


def queued(cluster, name="cpu", **options):
    group = cluster.group(name, **options)
    cluster.queue(f"{name}-queue", [group])
    return group


def test_the_nodes_show_what_a_pcs_templates_parameter_stands_for(site, as_json):
    cluster, approved = site.pcs("research"), site.pcs_image()
    group = queued(cluster, image=site.pcs_image(deprecated_in=-DAY), image_in_template=True)
    group.launch()
    [data] = site.services.ec2.template_versions[group.record["customLaunchTemplate"]["id"]]
    data["ImageId"] = "resolve:ssm:/hpc/ami"

    finding = of_images(as_json("scan", policy=approving(approved)))["cpu"]

    assert f"is deprecated since 2027-01-03 and is not the approved AMI, {approved}" in finding["summary"]
    assert f"--ami-id {approved}" in finding["remedy"]


@pytest.mark.parametrize(("deprecated_in", "severity"), [(None, "info"), (-DAY, "warning")])
def test_pcs_nodes_on_an_earlier_ami_are_told_until_they_are_replaced(site, as_json, deprecated_in, severity):
    cluster = site.pcs("research")
    group = queued(cluster, image=site.pcs_image(deprecated_in=deprecated_in))
    group.launch(2, age=DAY)
    group.record["amiId"] = cluster.image

    [finding] = [each for each in as_json("scan").findings if each["rule"] == "versions.image"]
    group.replace_nodes()

    assert (finding["severity"], finding["remedy"][:5]) == (severity, "Wait:")
    assert "2 nodes still on another AMI" in finding["summary"]
    assert [each for each in as_json("scan").findings if each["rule"] == "versions.image"] == []


def test_a_parallelcluster_launches_what_its_latest_template_names(site, aws, as_json):
    other = site.parallelcluster_image(cookbook="3.15.0")
    cluster = site.parallelcluster("lab", queues={"lost": ["a", "b"], "old": ["a"], "same": ["a"]})
    site.template("lab-lost-a", cluster.image, GONE)
    site.template("lab-old-a", other)
    site.template("lab-same-a", GONE, cluster.image)
    site.template("another-same-a", GONE)
    cluster.launch(1, "lost", "b")

    result = as_json("scan")

    assert sorted((each["rule"], each["resource"]) for each in result.findings) == [
        ("versions.cookbook", "old"),
        ("versions.image", "lost"),
    ]
    assert "outranks the config's" in of_images(result)["lost"]["remedy"]
    assert sum(call.operation == "DescribeLaunchTemplateVersions" for call in aws.calls) == 1


def test_the_official_ami_is_judged_when_only_the_queues_use_it(site, as_json):
    head = site.parallelcluster_image(cookbook="3.16.1")
    site.parallelcluster("lab", official_image=GONE, config={"HeadNode": {"Image": {"CustomAmi": head}}})

    assert of_images(as_json("scan"))["lab"]["severity"] == "critical"


def test_compute_nodes_that_an_update_left_on_the_old_ami_are_told(site, as_json):
    old, new = (site.parallelcluster_image(cookbook="3.16.1") for _ in range(2))
    cluster = site.parallelcluster("lab", queue_images={"batch": old})
    [node] = cluster.launch()
    cluster.config["Scheduling"]["SlurmQueues"][0]["Image"]["CustomAmi"] = new
    cluster.update_config(cluster.config)

    [unasked] = as_json("scan").findings
    [unapproved] = as_json("scan", policy=approving(new, "batch")).findings

    assert (unasked["severity"], unapproved["severity"]) == ("info", "warning")
    assert (unapproved["resource"], unapproved["details"]["nodes"]) == ("batch", [node.id])
    assert "POWER_DOWN_ASAP" in unapproved["remedy"]


def test_new_hyperpod_nodes_get_the_desired_image(site, as_json):
    good, pod = site.image(), site.hyperpod("train", groups={})
    pod.group("leaving", CurrentImageId=GONE, DesiredImageId=good, ImageVersionStatus=None)
    pod.group("arriving", CurrentImageId=good, DesiredImageId=GONE, ImageVersionStatus=None)
    pod.group("from-default", DesiredImageId=GONE)

    assert as_json("scan").rules == [("versions.image", "arriving"), ("versions.image", "from-default")]


def test_hyperpod_nodes_that_patching_skipped_are_told(site, as_json):
    vulnerable = {"ImageVersionStatus": "SecurityUpdateRequired"}
    pod = site.hyperpod("train", groups={"partly": 3, "whole": {"count": 2, **vulnerable}})
    skipped = pod.nodes["partly"][0]
    next(node for node in site.services.sagemaker.nodes[pod.arn] if node["InstanceId"] == skipped).update(vulnerable)

    found = of_images(as_json("scan"))

    assert (found["partly"]["severity"], found["partly"]["details"]["nodes"]) == ("critical", [skipped])
    assert found["whole"]["details"]["nodes"] == []


def test_an_ami_that_is_gone_has_a_headline_and_is_one_cause_across_clusters(site, deploy):
    queued(site.pcs("research"), "gpu", image=GONE)
    site.parallelcluster("lab", queue_images={"batch": GONE})
    site.parallelcluster("whole", image=GONE)
    stack = deploy()

    stack.run()

    findings = stack.findings("versions.image")
    assert sorted(each.headline for each in findings) == [
        "the AMI of node group gpu is gone",
        "the AMI of queue batch is gone",
        "the AMI of the cluster is gone",
    ]
    assert [shared.words for shared in {each.shared for each in findings}] == [f"AMI {GONE} is gone"]
