"""One cause across many clusters is one message and one recovery."""

import json
import os
import re
import time

import pytest

from hpc_warden.engine.work import Work
from hpc_warden.model import Target
from hpc_warden.store import encode
from hpc_warden_standin import ACCOUNT

DAY = 86400


def pass_over(stack, target):
    """One pass by itself, as when passes are minutes apart. Those that it asks for do not run."""
    stack.deliver("reconciler", [{"body": encode(Work(target, time.time())), "attributes": {"MessageGroupId": "one"}}])
    stack.invoke("notifier")


def cluster_named(stack, name):
    return next(each.target for each in stack.store.schedules() if each.target.name == name)


@pytest.fixture
def shared_ami(site):
    image = site.pcs_image("25.11")
    for number in range(5):
        site.pcs(f"c{number}", tags={"Owner": f"team{number}"}).group("cpu", image=image)
    return image


@pytest.mark.usefixtures("large_table")
def test_a_service_that_is_down_under_200_clusters_is_one_message_and_one_recovery(aws, site, watching):
    for number in range(200):
        site.hyperpod(f"pod{number}", groups={})
    stack = watching()

    aws.fail("sagemaker", "*", "ServiceDown")
    stack.run(), stack.wait(15 * 60), stack.invoke("notifier")
    aws.heal()
    stack.run()

    assert stack.subjects() == [
        f"{word}: 200 clusters: hpc-warden cannot read them" for word in ("WARNING", "RECOVERED")
    ]
    assert all(f"pod{number}" in stack.messages()[0].body for number in range(200))
    assert len(stack.messages("WARDEN_CHAT_TOPIC")) == 2
    opened, closed = (message.facts["Incident"].split() for message in stack.messages())
    assert (opened[0], opened[-1], closed[-1]) == (closed[0], "open", "ended")


def test_a_role_that_is_deleted_while_functions_are_warm_is_one_message(aws, site, watching):
    site.pcs("research"), site.parallelcluster("lab"), site.hyperpod("train")
    stack = watching()

    for service in ("pcs", "sagemaker", "batch"):
        aws.fail(service, "*", "UnrecognizedClientException")
    aws.fail("cloudformation", "*", "InvalidClientTokenId")
    aws.fail("sts", "AssumeRole", "AccessDenied")
    stack.run(15)
    aws.heal()
    stack.run(2)

    assert stack.kinds() == ["opened", "closed"]
    assert stack.subjects()[1].startswith("RECOVERED")


def test_a_cause_that_passes_find_minutes_apart_is_one_update_and_one_recovery(site, shared_ami, watching, deregister):
    stack = watching()
    restore = deregister(shared_ami)
    for number in range(5):
        stack.wait(60)
        pass_over(stack, cluster_named(stack, f"c{number}"))
    at_first = stack.kinds()
    stack.run(4)

    restore()
    for number in range(5):
        stack.wait(60)
        pass_over(stack, cluster_named(stack, f"c{number}"))
    stack.run(4)

    assert (at_first, stack.kinds()) == (["opened"], ["opened", "changed", "closed"])
    assert "spread to c1/cpu, c2/cpu, c3/cpu, c4/cpu" in stack.messages()[1].body
    assert len({message.facts["Incident"].split()[0] for message in stack.messages()}) == 1


def test_a_filter_on_owner_still_gets_a_message_that_is_shared(site, shared_ami, watching, deregister):
    stack = watching()
    for team in ("team3", "other"):
        site.client("sns").subscribe(
            TopicArn=os.environ["WARDEN_TOPIC"],
            Protocol="email",
            Endpoint=f"{team}@example.com",
            Attributes={"FilterPolicy": json.dumps({"owner": [team], "severity": ["critical"]})},
        )
        site.confirm_email(f"{team}@example.com")

    deregister(shared_ami)
    stack.run()

    assert (len(stack.inbox("team3@example.com")), stack.inbox("other@example.com")) == (1, [])


def test_one_cluster_that_stays_broken_does_not_hide_the_others_recovery(site, watching):
    groups = [site.pcs(f"c{number}").group("cpu") for number in range(5)]
    stack = watching()
    for group in groups:
        group.set_status("UPDATE_FAILED", f"Internal error in {group.id}")
    stack.run()

    for group in groups[1:]:
        group.set_status("ACTIVE")
    stack.run(5)
    groups[0].set_status("ACTIVE")
    stack.run()

    assert stack.kinds() == ["opened", "changed", "closed"]
    assert "This is over, for c1/cpu, c2/cpu, c3/cpu, c4/cpu" in stack.messages()[1].body


@pytest.mark.parametrize(("reasons", "messages"), [("aaa", 3), ("aaaa", 1), ("abcd", 4)])
def test_failures_that_only_read_alike_are_joined_from_four_on(site, watching, reasons, messages):
    groups = [site.pcs(f"c{number}").group("cpu") for number in range(len(reasons))]
    stack = watching()

    for group, reason in zip(groups, reasons, strict=True):
        group.set_status("UPDATE_FAILED", reason)
    stack.run(4)

    assert len(stack.messages()) == messages


def test_a_later_failure_with_the_same_words_is_told_at_once_by_itself(site, watching):
    *groups, later = (site.pcs(f"c{number}").group("cpu") for number in range(5))
    stack = watching()
    for group in groups:
        group.set_status("UPDATE_FAILED", "Internal error")
    stack.run(5)

    later.set_status("UPDATE_FAILED", "Internal error")
    stack.run()

    assert [message.gist for message in stack.messages()[1:]] == ["CRITICAL: c4/cpu: health.failed"]


@pytest.mark.parametrize(("alarm", "at_once"), [("Health", ["WARNING", "CRITICAL"]), ("Mem", ["WARNING"])])
def test_news_within_an_outage_waits_unless_its_severity_is_higher(site, watching, alarm, at_once):
    clusters, stack = [site.parallelcluster(f"c{number}") for number in range(4)], watching()
    for cluster in clusters:
        cluster.set_alarm("Cpu")
    stack.run()

    clusters[2].set_alarm(alarm)
    stack.run()
    within_five_minutes = [subject.partition(":")[0] for subject in stack.subjects()]
    stack.tick(11)

    assert (within_five_minutes, stack.kinds()) == (at_once, ["opened", "changed"])
    assert len({message.facts["Incident"] for message in stack.messages()}) == 1


def test_an_outage_has_one_reminder_a_day(site, shared_ami, watching, deregister):
    stack = watching()
    deregister(shared_ami)
    stack.run()

    stack.tick(24 * 60), stack.run(), stack.tick(24 * 60)

    assert stack.kinds() == ["opened", "reminder", "reminder"]


def test_a_crash_while_recording_a_shared_message_does_not_repeat_it(
    aws, site, shared_ami, watching, monkeypatch, deregister
):
    stack = watching()
    deregister(shared_ami)
    with monkeypatch.context() as patch:
        patch.setattr("hpc_warden.notify.outbox._Round._record", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            stack.run()

    stack.run(5)

    assert stack.kinds() == ["opened"]


def test_an_outage_that_ended_while_sns_was_down_is_told_late_and_once(
    aws, site, shared_ami, watching, despite_errors, deregister
):
    stack = watching()
    aws.fail("sns", "Publish", "AuthorizationError")
    restore = deregister(shared_ami)
    despite_errors(stack, 2)
    restore()
    despite_errors(stack, 2)

    aws.heal()
    stack.run(2)

    assert [subject.split(": ")[:2] for subject in stack.subjects()] == [["CRITICAL (ended)", "5 clusters"]]


def test_a_first_deployment_sends_one_summary_with_true_ages_and_one_reminder_a_day(site, clock, deploy):
    for number in range(20):
        site.parallelcluster(f"old{number}").fail(f"Reason {'x' * number}", "CREATE_FAILED")
    clock.shift(730 * DAY)
    stack = deploy(duties=[])

    stack.run(2)
    stack.tick(24 * 60)

    summary, reminder = stack.messages()
    assert summary.subject == "[hpc-warden] CRITICAL: 20 clusters: 20 failures were already there"
    assert len(re.findall("Since 2027-01-04 12:00 UTC, 730 days", summary.body)) == 20
    assert (reminder.attributes["kind"], "Incident" in summary.facts) == ("reminder", False)


def test_each_failure_of_a_summary_ends_by_itself(site, deploy):
    environments = [site.batch.environment(f"env{number}") for number in range(4)]
    for number, environment in enumerate(environments):
        environment.set_status("INVALID", f"CLIENT_ERROR - {'x' * number}")
    stack = deploy(duties=[])
    stack.run()

    environments[0].set_status("VALID")
    stack.run()

    summary, recovery = stack.messages()
    assert "or earlier" in summary.body
    assert recovery.gist == "RECOVERED: batch/env0: health.failed"


def test_a_summary_waits_for_the_other_clusters_first_passes(site, clock, deploy):
    for name in ("one", "two"):
        site.parallelcluster(name).fail(f"No {name}", "CREATE_FAILED")
    clock.shift(DAY)
    stack = deploy(duties=[])
    pass_over(stack, Target.of_account(ACCOUNT))

    pass_over(stack, cluster_named(stack, "one"))
    meanwhile = stack.messages()
    pass_over(stack, cluster_named(stack, "two"))

    assert (meanwhile, len(stack.messages())) == ([], 1)
