"""Batch's guides. The stand-in cannot update an environment, so `obey` makes each change in its records."""

import shlex

import pytest

from tests.remedies.commands import CHOICES
from tests.remedies.estate import GONE_IMAGE
from tests.upgrade.asking import guide

GRACE = {"terminateJobsOnUpdate": False, "jobExecutionTimeoutMinutes": 7200}


def busy(site, environment, jobs=3):
    (node,) = environment.launch()
    site.services.ecs.tasks[node] = jobs
    return node


def obey(site, call, environments):
    params = call.params
    match call.operation:
        case "CreateComputeEnvironment":
            made = environments[params["computeEnvironmentName"]] = site.batch.environment(
                params["computeEnvironmentName"], status="CREATING"
            )
            made.record.update(params)
        case "UpdateJobQueue":
            site.client("batch").update_job_queue(**params)
        case "DeleteComputeEnvironment":
            environments[params["computeEnvironment"].rpartition("/")[2]].delete()
        case "UpdateComputeEnvironment":
            record = environments[params["computeEnvironment"].rpartition("/")[2]].record
            record["state"] = params.get("state", record["state"])
            if "computeResources" in params:
                choices = params["computeResources"]["ec2Configuration"]
                record["computeResources"]["ec2Configuration"] = [
                    each | {"batchImageStatus": "LATEST"} for each in choices
                ]
                record["status"] = "UPDATING"


def test_a_busy_environment_is_updated_in_place_only_once_its_jobs_have_ended(site, cli):
    cpu = site.batch.environment("cpu", image_type="ECS_AL2")
    site.batch.queue("genomics", [cpu])
    node = busy(site, cpu)

    first = guide(cli, "cpu")
    assert first.call.params == {"computeEnvironment": cpu.arn, "state": "DISABLED"}
    assert "3 jobs" in first.text and "New jobs of genomics wait" in first.text
    obey(site, first.call, {"cpu": cpu})

    draining = guide(cli, "cpu")
    assert (draining.states, draining.command) == (["done", "waiting", "later", "later"], "")
    node.terminate()

    update = guide(cli, "cpu")
    settings = {"ec2Configuration": [{"imageType": "ECS_AL2023"}], "updateToLatestImageVersion": True}
    assert update.call.params == {"computeEnvironment": cpu.arn, "computeResources": settings, "updatePolicy": GRACE}
    assert "replaces its instances" in update.text
    obey(site, update.call, {"cpu": cpu})

    assert guide(cli, "cpu").states == ["waiting", "later"]
    cpu.set_status("VALID")
    assert "cpu is DISABLED" in guide(cli, "batch").text
    obey(site, guide(cli, "cpu").call, {"cpu": cpu})

    assert (guide(cli, "cpu").is_done, cpu.record["state"]) == (True, "ENABLED")


def test_a_job_that_is_still_starting_keeps_an_environment_busy(site, cli):
    cpu = site.batch.environment("cpu", image_type="ECS_AL2")
    site.services.ecs.pending_tasks[busy(site, cpu, jobs=0)] = 1

    assert guide(cli, "cpu").call.params == {"computeEnvironment": cpu.arn, "state": "DISABLED"}


def test_a_copy_has_nothing_that_batch_only_reports(site, cli):
    old = site.batch.environment("old", kind="EKS", image_type="EKS_AL2", service_role="arn:aws:iam::1:role/batch")
    by_id = {"launchTemplateId": site.services.ec2.add_template("nodes", {}), "version": "1"}
    both = by_id | {"launchTemplateName": "nodes"}
    old.record["computeResources"]["launchTemplate"] = both | {"overrides": [both | {"targetInstanceTypes": ["c7i"]}]}
    old.record["eksConfiguration"]["accessEntry"] = {"desiredState": "ENABLED", "status": "ACTIVE"}

    sent = guide(cli, "old").call.params

    assert sent["eksConfiguration"]["accessEntry"] == {"desiredState": "ENABLED"}
    assert sent["computeResources"]["launchTemplate"] == by_id | {
        "overrides": [by_id | {"targetInstanceTypes": ["c7i"]}]
    }


def test_an_update_policy_that_ends_jobs_at_once_is_replaced_and_named(site, cli):
    policy = {"terminateJobsOnUpdate": True, "jobExecutionTimeoutMinutes": 30}
    site.batch.environment("cpu", image_status="UPDATE_AVAILABLE", update_policy=policy)

    found = guide(cli, "cpu")

    assert found.call.params["computeResources"] == {"updateToLatestImageVersion": True}
    assert (found.call.params["updatePolicy"], "ends jobs at once" in found.text) == (GRACE, True)


@pytest.mark.parametrize(
    "options", [{"strategy": "BEST_FIT"}, {"strategy": None}, {"service_role": "arn:aws:iam::123456789012:role/batch"}]
)
def test_blue_green_leads_to_the_end_and_ends_no_job(aws, site, cli, options):
    tags = {"Owner": "one, two", "aws:own": "x"}
    old = site.batch.environment("old", image_type="ECS_AL2", tags=tags, instance_tags={"A": "it's"}, **options)
    other = site.batch.environment("other")
    queues = site.batch.queue("a", [other, old]), site.batch.queue("b", [old])
    node, environments, made = busy(site, old), {"old": old}, []

    while "DeleteComputeEnvironment" not in made:
        if call := guide(cli, "old").call:
            obey(site, call, environments)
            made.append(call.operation)
        elif environments["old-upgraded"].status == "CREATING":
            environments["old-upgraded"].set_status("VALID")
        else:
            made.append("jobs end")
            node.terminate()
        assert len(made) < 7

    swaps = ["UpdateJobQueue"] * 2
    assert made == [
        "CreateComputeEnvironment",
        *swaps,
        "UpdateComputeEnvironment",
        "jobs end",
        "DeleteComputeEnvironment",
    ]
    assert [queue.environments for queue in queues] == [["other", "old-upgraded"], ["old-upgraded"]]
    new = environments["old-upgraded"].record
    assert new["tags"] == {"Owner": "one, two"}
    assert new["computeResources"]["tags"] == {"A": "it's"}
    assert new["computeResources"]["ec2Configuration"] == [{"imageType": "ECS_AL2023"}]


@pytest.mark.parametrize("options", [{"status": "INVALID"}, {"state": "DISABLED"}, {"image_type": "ECS_AL2"}])
def test_no_queue_is_given_a_copy_that_is_no_better(site, cli, options):
    site.batch.queue("a", [site.batch.environment("old", image_type="ECS_AL2", strategy="BEST_FIT")])
    site.batch.environment("old-upgraded", **options)

    found = guide(cli, "old")

    assert (found.command, len(found.blockers), found.states[1]) == ("", 1, "blocked")


def test_a_declared_queue_must_be_changed_in_the_policy_first(site, cli):
    site.batch.queue("a", [site.batch.environment("old", image_type="ECS_AL2", strategy="BEST_FIT")])
    site.batch.environment("old-upgraded")

    found = guide(cli, "old", policy="clusters: [{match: {name: batch}, queues: {a: [old]}}]")

    assert any("The policy declares old-upgraded for a" in each for each in found.confirm)


def test_a_new_image_type_keeps_the_kubernetes_version_and_the_other_types(site, cli):
    old = site.batch.environment("old", kind="EKS", image_type="EKS_AL2")
    types = old.record["computeResources"]["ec2Configuration"]
    types[0]["imageKubernetesVersion"] = "1.32"
    types.append(kept := {"imageType": "EKS_AL2023_NVIDIA", "imageIdOverride": site.image()})

    sent = guide(cli, "old").call.params["computeResources"]

    assert sent["ec2Configuration"] == [{"imageType": "EKS_AL2023", "imageKubernetesVersion": "1.32"}, kept]


def test_on_eks_the_jobs_are_counted_in_its_queues(site, cli):
    old = site.batch.environment("old", kind="EKS", image_type="EKS_AL2")
    queue = site.batch.queue("a", [old])
    queue.job("RUNNING")
    queue.array({"RUNNING": 2})
    assert guide(cli, "old").call.params["state"] == "DISABLED"

    old.record["state"] = "DISABLED"
    waiting = guide(cli, "old")
    assert (waiting.command, "2 jobs under way" in waiting.text) == ("", True)

    queue.set_environments([old, site.batch.environment("other", kind="EKS", image_type="EKS_AL2023")])
    shared = guide(cli, "old")
    assert "computeResources" in shared.call.params
    assert any("pod" in each for each in shared.confirm)


def test_the_approved_ami_is_set_wherever_an_ami_is(site, cli):
    old, approved = site.batch.environment("old", image=site.image()), site.image()
    old.record["computeResources"]["imageId"] = old.image

    found = guide(cli, "old", policy=f"clusters: [{{match: {{name: batch}}, images: {{old: {approved}}}}}]")

    choices = [{"imageType": "ECS_AL2023", "imageIdOverride": approved}]
    assert found.call.params["computeResources"] == {"ec2Configuration": choices, "imageId": approved}
    assert found.target == approved


def test_an_approved_ami_that_cannot_boot_is_not_offered(site, cli):
    site.batch.environment("old", image=site.image())
    approved = site.image(architecture="arm64")

    found = guide(cli, "old", policy=f"clusters: [{{match: {{name: batch}}, images: {{old: {approved}}}}}]")

    assert (found.command, found.states) == ("", ["blocked"])
    assert "arm64" in found.blockers[0]


def test_the_flag_is_not_offered_where_a_named_ami_makes_it_do_nothing(site, cli):
    site.batch.environment("gone", image=GONE_IMAGE)
    mixed = site.batch.environment("mixed", image_status="UPDATE_AVAILABLE", instance_types=["c7i", "g6"])
    pinned = {"imageType": "ECS_AL2023_NVIDIA", "imageIdOverride": site.image()}
    mixed.record["computeResources"]["ec2Configuration"].append(pinned)

    choices = [{"imageType": "ECS_AL2023", "imageIdOverride": CHOICES["ami"]}]
    assert guide(cli, "gone").call.params["computeResources"] == {"ec2Configuration": choices}
    copy = guide(cli, "mixed").call.params
    assert copy["computeEnvironmentName"] == "mixed-upgraded"
    assert copy["computeResources"]["ec2Configuration"] == [{"imageType": "ECS_AL2023"}, pinned]


def test_an_instance_type_that_al2023_lacks_is_in_the_way(site, cli):
    site.batch.environment("old", image_type="ECS_AL2_NVIDIA", instance_types=["p3", "g6"])

    found = guide(cli, "old")

    assert (found.command, found.blockers) == ("", ["Replace p3 first, which AL2023 does not support."])


@pytest.mark.parametrize(("strategy", "words"), [("BEST_FIT", "Add a new"), ("BEST_FIT_PROGRESSIVE", '"ECS_AL2023"')])
def test_what_a_stack_owns_is_changed_there(site, cli, strategy, words):
    site.batch.environment("old", image_type="ECS_AL2", strategy=strategy, stack="infrastructure")

    found = guide(cli, "old")

    assert (found.command, "stack infrastructure" in found.text, words in found.text) == ("", True, True)


@pytest.mark.parametrize(
    ("service", "operation"),
    [("ecs", "ListContainerInstances"), ("cloudformation", "DescribeStackResources"), ("batch", "DescribeJobQueues")],
)
def test_what_is_unread_blocks_the_change(aws, site, cli, just_before, service, operation):
    site.batch.environment("old", image_type="ECS_AL2")
    just_before(
        lambda call: call.operation == "DescribeComputeEnvironments",
        lambda: aws.fail(service, operation, "AccessDeniedException"),
    )

    found = guide(cli, "old", "--platform", "batch")

    assert (found.code, found.command, found.states[0], found.is_done) == (3, "", "blocked", False)


def test_the_whole_of_batch_leads_to_the_most_pressing_environment(site, cli):
    site.batch.environment("a-stale", image_status="UPDATE_AVAILABLE", strategy="BEST_FIT")
    busy(site, site.batch.environment("b-ended", image_type="ECS_AL2"))
    site.batch.environment("fine")

    found = guide(cli, "batch")

    assert [step["title"] for step in found.steps] == ["Update b-ended in place", "Swap a-stale for a new environment"]
    assert "3 jobs" in found.steps[0]["text"]
    assert guide(cli, *shlex.split(found.command)[2:]).cluster == "b-ended"


def test_an_image_of_unknown_age_is_not_done(site, cli):
    site.batch.environment("custom", image=site.image())
    site.batch.environment("fargate", kind="FARGATE")

    assert [guide(cli, name).is_done for name in ("custom", "fargate", "batch")] == [False, True, False]


def test_there_is_no_version_to_ask_for(site, cli):
    site.batch.environment("cpu")

    assert cli("upgrade", "cpu", "--to", "2").exit_code == 2
