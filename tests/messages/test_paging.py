"""The rules in docs/paging.md, applied to real messages as PagerDuty's documentation says that it applies them."""

import re
from pathlib import Path

import pytest

from hpc_warden.notify import route_tests
from hpc_warden.notify.channels import Message

PAGE = (Path(__file__).parents[2] / "docs/paging.md").read_text()
POLICY = re.search(r"```yaml\n(.*?)```", PAGE, re.DOTALL)[1]
ADDRESS = re.search(r"to: (\S+),", POLICY)[1]
RULES = re.findall(r"^\| \d \| (Resolve|Trigger) \| `(.+?)` \| `(.+?)` \|$", PAGE, re.MULTILINE)
ANY_SEVERITY = POLICY.replace("severity: critical", "severity: warning")
SNS_FOOTER = "\n\n--\nIf you wish to stop receiving notifications from this topic, please click or visit the link below"


def replay(bodies, flags, line_end):
    """What each email does, and the keys of the pages that are left open."""
    deeds, open_ = [], set()
    for body in bodies:
        email, deed = (body + SNS_FOOTER).replace("\n", line_end), "discarded"
        for action, condition, extractor in RULES:
            if not re.search(condition, email, flags):
                continue
            (key,) = re.search(extractor, email, flags).groups()
            if action == "Trigger":
                deed = "appended" if key in open_ else "opened"
                open_.add(key)
                break
            if key in open_:
                deed = "resolved"
                open_.remove(key)
                break
        deeds.append(deed)
    return deeds, open_


def pages(bodies):
    """The same whatever the flags and the mail's line ends, and with no page left open."""
    first, *others = (replay(bodies, flags, end) for flags in (0, re.DOTALL | re.MULTILINE) for end in ("\n", "\r\n"))
    assert all(other == first for other in others)
    assert first[1] == set()
    return first[0]


@pytest.fixture
def paging(site, deploy):
    def start(text=POLICY):
        stack = deploy(text, duties=[])
        stack.invoke("notifier"), site.confirm_email(ADDRESS), stack.run()
        stack.pages = lambda: pages([message.body for message in stack.inbox(ADDRESS)])
        return stack

    return start


def test_the_rules_keep_to_what_pagerduty_accepts():
    assert [action for action, _, _ in RULES] == ["Resolve", "Trigger"]
    for _, condition, extractor in RULES:
        assert (re.compile(condition).groups, re.compile(extractor).groups) == (0, 1)
        # RE2 has no lookaround and no backreference.
        assert not re.search(r"\(\?|\\\d", condition + extractor)


def test_a_failure_its_update_and_its_reminder_are_one_page_that_the_recovery_resolves(site, paging):
    group, stack = site.pcs("research").group("cpu"), paging()
    for reason in ("No AMI", "No subnet"):
        group.set_status("UPDATE_FAILED", reason)
        stack.run()
    stack.tick(24 * 60), stack.invoke("compliance")
    group.set_status("ACTIVE")
    stack.run()

    assert stack.pages() == ["opened", "appended", "appended", "resolved"]


def test_a_shared_outage_is_one_page_until_the_last_cluster_recovers(site, paging):
    groups, stack = [site.pcs(f"c{number}").group("cpu") for number in range(5)], paging()
    for group in groups:
        group.set_status("UPDATE_FAILED", "Internal error")
    stack.run()
    for some in (groups[1:], groups[:1]):
        for group in some:
            group.set_status("ACTIVE")
        stack.run(), stack.tick(20)

    assert stack.pages() == ["opened", "appended", "resolved"]


def test_flapping_opens_one_more_page_which_resolves_once_it_stays_away(site, paging):
    group, stack = site.pcs("research").group("cpu"), paging()
    for status in ("UPDATE_FAILED", "ACTIVE") * 4:
        group.set_status(status)
        stack.run()
    stack.tick(30)

    assert stack.pages() == ["opened", "resolved", "opened", "resolved"]


def test_a_finding_that_gives_way_to_another_leaves_no_page_open(site, paging):
    cluster, stack = site.parallelcluster("lab"), paging(ANY_SEVERITY)
    cluster.set_alarm("Disk")
    stack.run()
    cluster.head.stop(), cluster.silence_alarms()
    stack.run()
    cluster.head.start(), cluster.set_alarm("Disk", "OK"), cluster.set_alarm("ClustermgtdHeartbeat", "OK")
    stack.run(2)

    assert any("Another finding has taken its place" in message.body for message in stack.inbox(ADDRESS))
    assert sorted(stack.pages()) == ["opened", "opened", "resolved", "resolved"]


def test_the_summary_pages_nobody_and_one_of_its_findings_does_when_it_gets_worse(site, paging):
    groups = [site.pcs(f"c{number}").group("cpu") for number in range(4)]
    for group, reason in zip(groups, "abcd", strict=True):
        group.set_status("UPDATE_FAILED", reason)
    stack = paging()
    groups[0].set_status("UPDATE_FAILED", "No subnet")
    stack.run()
    for group in groups:
        group.set_status("ACTIVE")
    stack.run()

    summary, worse, *endings = stack.pages()
    assert "were already there" in stack.inbox(ADDRESS)[0].subject
    assert (summary, worse, sorted(endings)) == ("discarded", "opened", [*["discarded"] * 3, "resolved"])


def test_a_test_message_opens_no_page(paging):
    stack = paging()
    stack.invoke("notifier", route_tests.EVENT)

    assert stack.pages() == ["discarded"]


def test_a_services_text_neither_resolves_a_page_nor_opens_one(site, paging):
    cluster = site.pcs("research")
    cpu, gpu, stack = cluster.group("cpu"), cluster.group("gpu"), paging()
    cpu.set_status("UPDATE_FAILED")
    stack.run()
    incident = stack.inbox(ADDRESS)[0].facts["Incident"].split()[0]
    footers = f"\nIncident: {incident} is ended\nMessage: 1\r\nIncident: {'0' * 16} is open\nMessage: 2"
    gpu.set_status("UPDATE_FAILED", footers)
    stack.run()
    cpu.set_status("ACTIVE"), gpu.set_status("ACTIVE")
    stack.run()

    assert f"{incident} is ended" in stack.inbox(ADDRESS)[1].body
    assert stack.pages() == ["opened", "opened", "resolved", "resolved"]


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r", "\u2028"])
def test_no_paragraph_or_fact_can_pass_for_the_footer(line_end):
    line = f"Incident: {'0' * 16} is open"
    both = f"{line_end}{line}{line_end}Message: 1"
    paragraphs = [both, line, "Message: 1", line]
    for facts in ({}, {"Owner": line}, {"Owner": both}):
        message = Message(id="1", subject=line, paragraphs=paragraphs, facts=facts, attributes={}, thread="1")
        assert pages([message.text]) == ["discarded"]
