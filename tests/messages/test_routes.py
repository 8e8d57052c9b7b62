"""Each failure reaches its own team."""

import os

import pytest

from hpc_warden.policy_file import PolicyError
from tests.conftest import policy

ML, PHYSICS = "ml@example.com", "physics@example.com"
ROUTES = f"""
    notifications:
      routes:
        - {{match: {{owner: ml}}, to: {ML}}}
        - {{match: {{owner: physics}}, to: {PHYSICS}}}
"""


@pytest.fixture
def cluster(site):
    cluster = site.pcs("research", tags={"Owner": "physics"})
    cluster.gpu, cluster.cpu = cluster.group("gpu", tags={"Owner": "ML"}), cluster.group("cpu")
    cluster.queue("gpu", [cluster.gpu, cluster.cpu])
    return cluster


@pytest.fixture
def routed(site, watching):
    def start(text=ROUTES):
        stack = watching(text)
        site.confirm_email(ML), site.confirm_email(PHYSICS)
        return stack

    return start


@pytest.fixture
def topic(aws):
    return aws.site(region="eu-west-1").client("sns").create_topic(Name="pager")["TopicArn"]


def gists(messages):
    return [message.gist for message in messages]


def test_a_groups_own_owner_is_told_and_not_its_clusters(cluster, routed):
    stack = routed()

    cluster.gpu.set_status("UPDATE_FAILED", "No AMI"), cluster.cpu.set_status("UPDATE_FAILED", "No subnet")
    stack.run()

    assert gists(stack.inbox(ML)) == ["CRITICAL: research/gpu: health.failed"]
    assert gists(stack.inbox(PHYSICS)) == ["CRITICAL: research/cpu: health.failed"]
    assert sorted(message.attributes["owner"] for message in stack.messages()) == ["ML", "physics"]


def test_a_queue_and_a_group_of_one_name_each_have_their_own_owner(cluster, watching):
    stack = watching()

    cluster.gpu.log_scaling("LAUNCH_FAILED", "INSUFFICIENT_CAPACITY", ec2_error_code="InsufficientInstanceCapacity")
    for number in range(5):
        cluster.log_job(number + 1, "gpu", "FAILED")
    stack.run()

    owners = {message.attributes["rule"]: message.attributes["owner"] for message in stack.messages()}
    assert owners == {"health.launch-failures": "ML", "health.jobs-failed": "physics"}


def test_a_compute_resource_takes_its_queues_owner_by_the_key_that_the_policy_names(site, watching):
    queue = {"Name": "gpu", "Tags": [{"Key": "team", "Value": "ml"}], "ComputeResources": [{"Name": "a10"}]}
    config = {"Scheduling": {"Scheduler": "slurm", "SlurmQueues": [queue]}}
    cluster = site.parallelcluster("lab", tags={"Team": "physics", "Owner": "ana"}, config=config)
    stack = watching("notifications: {owner_tag: Team}\nclusters: [{queues: {gpu: [h100]}}]")

    cluster.set_fleet("PROTECTED")
    stack.run()

    owners = {finding.resource: finding.owner for finding in stack.findings()}
    assert (owners["lab"], owners["gpu"]) == ("physics", "ml")


def test_an_owner_that_we_copied_down_follows_its_cluster_at_once(cluster, deploy):
    stack = deploy("tags: {Owner: }")
    stack.run(2)
    stack.redeploy("tags: {Owner: }", duties=[])

    cluster.tags["Owner"] = "chemistry"
    cluster.cpu.set_status("UPDATE_FAILED")
    stack.run()

    assert (cluster.cpu.tags["Owner"], stack.messages()[-1].attributes["owner"]) == ("physics", "chemistry")


@pytest.mark.parametrize("text", ["", "tags: {Owner: }"])
def test_an_owner_that_cannot_be_read_is_not_a_new_one(aws, cluster, routed, text):
    stack = routed(f"{ROUTES}    {text}")
    cluster.gpu.set_status("UPDATE_FAILED")
    stack.run()

    aws.fail("pcs", "ListTagsForResource", "AccessDeniedException", after=1)
    stack.run()

    assert (len(stack.inbox(ML)), stack.inbox(PHYSICS)) == (1, [])


def test_a_new_owner_hears_of_an_open_failure_and_both_hear_of_its_end(cluster, routed):
    stack = routed()
    cluster.gpu.set_status("UPDATE_FAILED")
    stack.run()

    del cluster.gpu.tags["Owner"]
    stack.run()
    cluster.gpu.set_status("ACTIVE")
    stack.run()

    for inbox in (stack.inbox(ML), stack.inbox(PHYSICS), stack.messages()):
        assert [message.attributes["kind"] for message in inbox] == ["opened", "closed"]


@pytest.mark.parametrize(
    ("match", "is_sent"),
    [
        ("{}", True),
        ("{owner: 'm*', severity: critical, platform: [pcs, batch], cluster: 'res*', rule: 'health.*'}", True),
        ("{account: '1234*', region: us-east-1, severity: warning}", True),
        ("{owner: physics}", False),
        ("{platform: batch}", False),
        ("{account: '111122223333'}", False),
        ("{cluster: other}", False),
        ("{rule: health.stuck}", False),
    ],
)
def test_every_part_of_a_match_must_hold(cluster, watching, topic, match, is_sent):
    stack = watching(f"notifications: {{routes: [{{match: {match}, to: '{topic}'}}]}}")

    cluster.gpu.set_status("UPDATE_FAILED")
    stack.run()

    assert len(stack.messages(topic)) == is_sent


def test_a_route_for_critical_failures_hears_once_a_warning_becomes_one(site, watching, topic):
    cluster = site.parallelcluster("lab")
    route = f"{{match: {{severity: critical}}, to: '{topic}'}}"
    stack = watching(f"notifications: {{routes: [{route}, {route}]}}")

    for alarm in ("Cpu", "Health"):
        cluster.set_alarm(alarm)
        stack.run()

    assert [message.attributes["kind"] for message in stack.messages(topic)] == ["opened"]


def test_an_address_that_confirms_late_is_invited_once_and_told_what_it_missed(aws, site, cluster, watching):
    stack = watching(ROUTES)
    for status in ("UPDATE_FAILED", "ACTIVE"):
        cluster.gpu.set_status(status)
        stack.tick(90)

    site.confirm_email(ML)
    stack.tick()

    assert gists(stack.inbox(ML)) == ["CRITICAL (ended): research/gpu: health.failed"]
    assert sorted(call.params["Endpoint"] for call in aws.calls if call.operation == "Subscribe") == [ML, PHYSICS]


def test_a_removed_route_stops_and_leaves_nothing_waiting(site, cluster, routed):
    stack = routed()
    cluster.gpu.set_status("UPDATE_FAILED")
    stack.run()

    stack.redeploy("", duties=[])
    cluster.gpu.set_status("ACTIVE")
    stack.run()

    subscriptions = site.client("sns").list_subscriptions_by_topic(TopicArn=os.environ["WARDEN_ROUTE_TOPIC"])
    assert (len(stack.inbox(ML)), subscriptions["Subscriptions"]) == (1, [])
    assert stack.store.rows.due(float(2**32)) == []


def test_a_topic_that_refuses_delays_nobody_and_is_told_late(aws, cluster, routed, topic, despite_errors):
    stack = routed(f"{ROUTES}    " + f"    - {{to: '{topic}'}}")
    aws.fail("sns", "Publish", "AuthorizationError", region="eu-west-1")

    cluster.gpu.set_status("UPDATE_FAILED")
    despite_errors(stack)
    meanwhile = len(stack.inbox(ML)), len(stack.messages()), len(stack.messages(topic))
    aws.heal()
    stack.tick()

    assert (meanwhile, len(stack.messages(topic)), len(stack.inbox(ML))) == ((1, 1, 0), 1, 1)


@pytest.mark.usefixtures("large_table")
def test_email_goes_on_while_chat_is_broken_behind_500_failures(aws, site, watching, despite_errors):
    words = [f"{a}{b}{c}" for a in "abcdefgh" for b in "abcdefgh" for c in "abcdefgh"][:501]
    *environments, last = [site.batch.environment(f"env{number}") for number in range(501)]
    stack = watching()
    site.client("sns").delete_topic(TopicArn=os.environ["WARDEN_CHAT_TOPIC"])
    for environment, word in zip(environments, words, strict=False):
        environment.set_status("INVALID", f"CLIENT_ERROR - {word}")
    for _ in range(5):
        if len(stack.messages()) < 500:
            despite_errors(stack)

    last.set_status("INVALID", "CLIENT_ERROR - one more")
    before = len(aws.calls)
    despite_errors(stack)

    assert gists(stack.messages()[500:]) == ["CRITICAL: batch/env500: health.failed"]
    assert sum(call.service in ("sns", "dynamodb") for call in aws.calls[before:]) < 100


def test_a_destination_that_hangs_is_tried_after_the_others(aws, cluster, routed, topic, despite_errors):
    stack = routed(f"{ROUTES}    " + f"    - {{to: '{topic}'}}")
    aws.fail("sns", "Publish", "AuthorizationError", region="eu-west-1")
    cluster.gpu.set_status("UPDATE_FAILED")
    despite_errors(stack)

    cluster.cpu.set_status("UPDATE_FAILED", "Another")
    before = len(aws.calls)
    despite_errors(stack)

    regions = [call.region for call in aws.calls[before:] if call.operation == "Publish"]
    assert regions[:4] == ["us-east-1"] * 3 + ["eu-west-1"]


def test_each_team_hears_of_its_own_part_of_an_outage(site, routed, deregister):
    image = site.pcs_image("25.11")
    for name, owner in (("m1", "ml"), ("m2", "ml"), ("p1", "physics")):
        site.pcs(name, tags={"Owner": owner}).group("cpu", image=image)
    stack = routed()

    deregister(image)
    stack.run()

    (ml,), (physics,), (everyone,) = stack.inbox(ML), stack.inbox(PHYSICS), stack.messages()
    assert [message.subject.split(": ")[1] for message in (ml, physics, everyone)] == ["2 clusters", "p1", "3 clusters"]
    assert "p1" not in ml.body


def test_an_owner_hears_of_a_change_and_a_pager_does_not(site, drifted, deploy, topic):
    routes = f"[{{match: {{owner: lab}}, to: {ML}}}, {{to: '{topic}', pager: true}}]"
    stack = deploy(f"{drifted.policy}\nnotifications: {{routes: {routes}}}")
    stack.invoke("notifier"), site.confirm_email(ML)

    stack.run(4)

    assert ([message.attributes["kind"] for message in stack.inbox(ML)], stack.messages(topic)) == (["change"], [])


def test_a_pager_hears_the_end_of_every_incident_that_it_was_told_of(site, watching, topic):
    cluster = site.parallelcluster("lab")
    stack = watching(f"notifications: {{routes: [{{to: '{topic}', pager: true}}]}}")
    cluster.set_alarm("Disk")
    stack.run()

    cluster.head.stop(), cluster.silence_alarms()
    stack.run()
    cluster.head.start(), cluster.set_alarm("Disk", "OK"), cluster.set_alarm("ClustermgtdHeartbeat", "OK")
    stack.run(2), stack.invoke("compliance")

    pages = [message.facts["Incident"].split(" is ") for message in stack.messages(topic)]
    assert sorted(state for _, state in pages) == ["ended", "ended", "open", "open"]
    assert {id_ for id_, state in pages if state == "open"} == {id_ for id_, state in pages if state == "ended"}


def test_each_routed_owner_gets_a_digest_of_its_own_findings(site, routed):
    site.parallelcluster("old", version="3.11.1", tags={"Owner": "ml"})
    site.parallelcluster("older", version="3.9.0", tags={"Owner": "chemistry"})
    stack = routed(ROUTES.replace("owner: ml", "owner: ml, severity: critical"))

    stack.invoke("compliance"), stack.invoke("compliance")

    (digest,) = stack.inbox(ML)
    assert digest.subject.startswith("[hpc-warden] Daily digest for ml: ")
    assert ("3.11.1" in digest.body, "older" in digest.body, stack.inbox(PHYSICS)) == (True, False, [])


def test_a_fleet_is_not_stopped_until_its_owners_route_has_had_notice(site, deploy):
    cluster = site.parallelcluster("old", version="3.11.1", tags={"Owner": "ml"})
    stack = deploy(f"{ROUTES}    versions: {{stop_idle_fleets_after: 2027-01-01}}")
    stack.run(), stack.tick(2 * 24 * 60), stack.run()
    unheard = cluster.fleet

    site.confirm_email(ML)
    stack.run(), stack.tick(24 * 60 + 5), stack.run()

    assert (unheard, cluster.fleet) == ("RUNNING", "STOP_REQUESTED")


@pytest.mark.parametrize(
    ("route", "cause"),
    [
        ("{match: {owner: ml}}", "needs a 'to'"),
        ("{to: []}", "give an address or a topic"),
        ("{to: 'a@example.com, b@example.com'}", "write several as a list"),
        ("{to: 'Ana <a@example.com>'}", "is not one email address"),
        ("{to: 'arn:aws:sqs:us-east-1:111122223333:pager'}", "is not an SNS topic"),
        ("{to: 'arn:aws:sns:us-east-1:111122223333:pager.fifo'}", "FIFO"),
        ("{to: a@example.com, match: {owner: }}", "the route would get more"),
        ("{to: a@example.com, match: {owner: []}}", "leave it out"),
        ("{to: a@example.com, match: {severity: critcal}}", "did you mean 'critical'"),
        ("{to: a@example.com, match: {rule: helth.*}}", "matches no rule"),
        (f"{{to: [{', '.join(f'a{n}@example.com' for n in range(201))}]}}", "the limit is 200"),
    ],
)
def test_a_route_that_cannot_work_is_refused_with_its_cause(route, cause):
    with pytest.raises(PolicyError, match=cause):
        policy(f"notifications: {{routes: [{route}]}}")
