"""`sam deploy` to ministack, which runs the built functions under the template's roles.

The functions' calls about clusters go to the stand-in. Each class has a deployment and an estate of its own.
"""

import json
from contextlib import contextmanager
from types import SimpleNamespace

import pytest

import hpc_warden_standin as standin
from hpc_warden.notify import route_tests
from hpc_warden_standin import events
from tests.deployment.stack import ROUTED, Deployment, Inbox, copy_table
from tests.deployment.toolchain import SAM, environment, ministack, run
from tests.template.cloudformation import ALL_DUTIES, NAME

pytestmark = pytest.mark.xdist_group("built")

TAGS = {"CostCenter": "12345"}
SECRET = "s3cr3t-in-a-job"


def troubled_estate(site):
    research = site.pcs("research", tags=TAGS)
    cpu, _ = research.group("cpu"), research.group("gpu")
    queue = research.queue("batch", [cpu], settings={"MaxTime": "60"})
    research.group("broken", minimum=1, maximum=1).set_status("CREATE_FAILED", "No such AMI")

    legacy = site.parallelcluster("legacy", version="3.11.1", tags=TAGS)
    legacy.fail("Failed to mount EFS", "UPDATE_ROLLBACK_COMPLETE")

    spot, on_demand = (site.batch.environment(name, tags=TAGS) for name in ("spot", "on-demand"))
    genomics = site.batch.queue("genomics", [on_demand, spot], tags=TAGS)
    job = genomics.job("FAILED", exit_code=137, container_reason="OutOfMemoryError", environment={"TOKEN": SECRET})

    pod = site.hyperpod("train", tags=TAGS)
    pod.set_status("Failed", "The lifecycle script failed")

    sent = [
        events.pcs_call(queue, "UpdateQueue"),
        events.stack_status(legacy.stack),
        events.job_state(job),
        events.hyperpod_state(pod),
    ]
    return SimpleNamespace(cpu=cpu, queue=queue, legacy=legacy, genomics=genomics, events=sent)


@contextmanager
def after_the_events(build, directory, *deploys):
    with (
        standin.served() as aws,
        ministack(directory, dict.fromkeys((*ROUTED, "SECRETS_MANAGER"), aws.url)) as cloud,
    ):
        site = aws.site()
        estate = troubled_estate(site)
        # DynamoDB cannot be routed to the stand-in, since the stack's own table is in ministack.
        copy_table(estate.legacy.table, site.client("dynamodb"), cloud.client("dynamodb"))
        topic = cloud.client("sns").create_topic(Name="training")["TopicArn"]
        routed = Inbox(cloud, "training", topic)
        stack = Deployment(cloud, build, deploys)
        # EventBridge may deliver an event more than once.
        for _ in range(2):
            stack.put(*estate.events)
        # After the passes, so that only the tagger can have tagged it.
        (node,) = estate.cpu.launch()
        stack.put(events.instance_state(node, "running"))
        aws.settle()
        yield SimpleNamespace(aws=aws, site=site, stack=stack, node=node, topic=topic, routed=routed, **vars(estate))


def test_the_template_passes_sams_linter():
    assert "is a valid SAM Template" in run(SAM, "validate", "--lint", env=environment())


class Always:
    def test_the_functions_can_read_all_that_they_need(self, world):
        assert [finding["summary"] for finding in world.stack.findings("coverage.unread")] == []
        assert world.stack.dead_letters() == 0

    def test_a_stack_event_ends_in_a_finding_against_3_16_1(self, world):
        (finding,) = world.stack.findings("versions.parallelcluster")
        assert finding["cluster"] == "legacy"
        assert "3.16.1" in finding["summary"]

    @pytest.mark.parametrize(
        ("platform", "cause"),
        [
            ("pcs", "No such AMI"),
            ("parallelcluster", "Failed to mount EFS"),
            ("batch", "out of memory"),
            ("hyperpod", "The lifecycle script failed"),
        ],
    )
    def test_each_platforms_failure_is_delivered_once(self, world, platform, cause):
        (message,) = (message for message in world.stack.messages(cause) if "digest" not in message["Subject"])
        # These are first passes, so those that end together share one summary.
        attribute = message["MessageAttributes"]["platform"]
        is_shared = attribute["Type"] == "String.Array"
        assert platform in (json.loads(attribute["Value"]) if is_shared else [attribute["Value"]])

    def test_a_routes_topic_gets_its_own_failure_and_no_other(self, world):
        (message,) = world.routed.messages("Finding: ")
        assert "The lifecycle script failed" in message["Message"]

    def test_a_routes_address_is_subscribed_with_its_filter(self, world):
        sns = world.stack.cloud.client("sns")
        (found,) = sns.list_subscriptions_by_topic(TopicArn=world.stack.outputs["RouteTopic"])["Subscriptions"]
        attributes = sns.get_subscription_attributes(SubscriptionArn=found["SubscriptionArn"])["Attributes"]
        assert (found["Protocol"], found["Endpoint"]) == ("email", "research@example.com")
        assert json.loads(attributes["FilterPolicy"]) == {"to": ["research@example.com"]}

    def test_the_notifier_tests_each_route_when_asked(self, world):
        results = world.stack.invoke("notifier", route_tests.EVENT)
        assert results == {"sent": [world.topic, "research@example.com"], "failed": {}, "untried": []}
        assert len(world.routed.messages("--send-test")) == 1

    def test_a_jobs_environment_is_neither_stored_nor_sent(self, world):
        assert SECRET in json.dumps(world.events)
        assert SECRET not in json.dumps([world.stack.rows(), world.stack.messages()])


class TestWithDefaults(Always):
    @pytest.fixture(scope="class")
    @classmethod
    def world(cls, build, tmp_path_factory):
        with after_the_events(build, tmp_path_factory.mktemp("observing"), {}) as world:
            yield world

    def test_drift_is_found_and_nothing_is_changed(self, world):
        assert {finding["resource"] for finding in world.stack.findings("mappings.drift")} == {"batch", "genomics"}
        assert world.stack.findings("tags.missing")
        assert world.aws.writes == []

    def test_no_role_could_change_anything(self, world):
        assert world.stack.roles().isdisjoint({f"{NAME}-tags", f"{NAME}-mappings", f"{NAME}-versions"})


class TestUpdatedToEnforce(Always):
    @pytest.fixture(scope="class")
    @classmethod
    def world(cls, build, tmp_path_factory):
        directory = tmp_path_factory.mktemp("enforcing")
        with after_the_events(build, directory, {"NotificationEmail": "hpc@example.com"}, ALL_DUTIES) as world:
            yield world

    def test_a_launch_ends_in_a_tagged_node_volume_and_interface(self, world):
        for id_ in (world.node.id, world.node.volume, world.node.interface):
            assert world.site.tags(id_)["CostCenter"] == "12345"

    def test_an_event_ends_in_a_repaired_pcs_queue_that_keeps_its_settings(self, world):
        assert (world.queue.groups, world.queue.settings) == (["cpu", "gpu"], {"MaxTime": "60"})

    def test_an_event_ends_in_a_repaired_batch_queue(self, world):
        assert world.genomics.environments == ["spot", "on-demand"]

    def test_the_address_given_before_the_update_is_still_subscribed(self, world):
        found = world.stack.cloud.client("sns").list_subscriptions_by_topic(TopicArn=world.stack.outputs["Topic"])
        assert ("email", "hpc@example.com") in [(each["Protocol"], each["Endpoint"]) for each in found["Subscriptions"]]

    def test_the_sweep_finds_a_cluster_that_no_event_announced(self, world):
        world.site.pcs("unannounced")
        world.stack.invoke("sweep")
        world.stack.drain()
        assert "unannounced" in {finding["cluster"] for finding in world.stack.findings("tags.missing")}

    def test_the_daily_run_writes_the_report_and_sends_the_digest(self, world):
        bucket = world.site.bucket(world.stack.outputs["Bucket"])
        world.stack.invoke("compliance")
        keys = [entry["Key"] for entry in world.site.client("s3").list_objects_v2(Bucket=bucket)["Contents"]]
        assert any(key.endswith("/report.html") for key in keys)
        assert len(world.stack.messages("report.html")) == 1

    # Last, since it ends the deployment that this class shares.
    def test_deleting_the_stack_leaves_the_clusters_and_keeps_the_history(self, world):
        stack, writes = world.stack, list(world.aws.writes)
        stack.cloud.sam("delete", "--no-prompts")

        assert world.aws.writes == writes
        assert world.site.tags(world.node.id)["CostCenter"] == "12345"
        assert stack.cloud.client("lambda").list_functions()["Functions"] == []
        assert not any(NAME in role for role in stack.roles())
        assert stack.findings()
        assert stack.outputs["Bucket"] in [each["Name"] for each in stack.cloud.client("s3").list_buckets()["Buckets"]]
