"""`scan` and `status` lead with what needs action, and count whatever they leave out."""

import io
import re
import shlex
from pathlib import Path

import pytest
from rich.console import Console

from hpc_warden_cli.options import Options
from hpc_warden_cli.scope import Scope
from hpc_warden_cli.tables import findings
from hpc_warden_cli.tables.folding import FEW, View
from tests.report.estates import HOSTILE, cluster, finding, large, report
from tests.terminal import messy
from tests.terminal.screen import commands, prose, too_wide
from tests.test_docs import ROOT

LONG_WAY = "Correct the cause, which the scheduler's log gives, and then send the same update again."


@pytest.fixture
def narrow(cli, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    return cli


def shown(found, *, verbose=False):
    """For sizes and texts that would be slow or impossible to reach through AWS."""
    console = Console(file=io.StringIO(), width=80, force_terminal=False)
    findings.show(found, console, View("scan", Options(None, None, None, None, verbose=verbose), Scope()))
    return console.file.getvalue()


def test_thirty_messy_clusters_take_about_two_screens_and_verbose_has_it_all(aws, narrow, as_json):
    messy.build(aws)
    whole = as_json("scan", policy=messy.POLICY)

    brief, full = narrow("scan"), narrow("scan", "--verbose")

    assert (brief.exit_code, full.exit_code, len(whole.findings) > 150) == (whole.code, whole.code, True)
    assert len(brief.stdout.splitlines()) <= 90
    assert too_wide(brief.stdout + full.stdout, 80) == []
    summary, _, rest = prose(brief.stdout).partition("Needs action")
    assert summary.startswith("30 clusters: 16 critical, 14 warning; 6 parts could not be read")
    assert all(each["cluster"] in summary for each in whole.findings if each["severity"] == "critical")
    assert all(each["rule"] in rest for each in whole.findings if each["rule"] != "coverage.unread")
    assert rest.rindex(" critical ") < rest.index(" warning ")
    gaps = rest.partition("Could not be read")[2]
    assert all(gap["cluster"] in gaps and gap["reason"] in gaps for gap in whole.unread)
    assert [prose(each.stdout).count("deploy with EnforceTags=true") for each in (brief, full)] == [1, 1]
    assert all(prose(each["summary"]) in prose(full.stdout) for each in whole.findings)
    remedies = {command for each in whole.findings for command in re.findall("`([^`]+)`", each["remedy"])}
    assert remedies <= set(commands(full.stdout))
    (sample,) = re.findall(r"```text\n(.*?)```", (ROOT / "docs/cli.md").read_text(), re.DOTALL)
    assert all(excerpt in brief.stdout for excerpt in sample.split("  ...\n"))


def test_500_clusters_take_no_more_room():
    text = shown(large())

    assert len(text.splitlines()) <= 60
    assert prose(text).startswith("500 clusters: 100 critical, 10 unread, 150 warning, 240 compliant; 10 parts could")
    assert "and 50 more findings 100 critical" in prose(text)
    assert "100 findings in 100 clusters" in text
    assert "97 more: `hpc-warden scan --rule health.failed`" in text


def test_what_is_left_out_comes_with_a_command_that_shows_it(site, narrow, tmp_path, monkeypatch):
    Path("credentials").write_text("[lab]\naws_access_key_id = testing\naws_secret_access_key = testing\n")
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(tmp_path / "credentials"))
    Path("our policy.yaml").write_text("tags: {Owner: }")
    Path("rules").symlink_to(ROOT / "examples/site/rules")
    for number in range(FEW + 1):
        site.hyperpod(f"pod-{number}")
    given = ["--policy", "our policy.yaml", "--profile", "lab", "--region", "us-east-1", "--rules", "rules"]

    brief = narrow("scan", "--slurm", *given).stdout

    hints = [shlex.split(each)[1:] for each in commands(brief) if each.startswith("hpc-warden scan")]
    assert hints == [["scan", "--slurm", *more, *given] for more in (["--rule", "tags.missing"], ["--verbose"])]
    assert brief.count("no Owner tag") == 1
    assert [prose(narrow(*words).stdout).count("no Owner tag") for words in hints] == [FEW + 1] * 2


def test_status_gives_the_id_of_every_failure(site, operated, narrow):
    for number in range(FEW + 2):
        site.batch.environment(f"env{number}").set_status("INVALID", f"CLIENT_ERROR - Cause {number}")
    stack = operated(duties=[])
    stack.run()
    ids = [each.id for each in stack.findings("health.failed")]
    narrow("ack", ids[-1], "--note", "on it")

    text = narrow("status", "--since", "2027-01-01").stdout

    assert (len(ids), [id_ for id_ in ids if id_ not in text], "on it" in prose(text)) == (FEW + 2, [], True)
    assert "hpc-warden status --since 2027-01-01T00:00:00Z --rule health.failed" in commands(text)


@pytest.mark.parametrize(("number", "given"), [(FEW, FEW), (FEW + 1, 1)])
def test_a_few_findings_are_given_in_full(number, given):
    lab = cluster()
    found = [finding(lab, resource=f"g{n}", remedy=f"Run `aws pcs tag --id g{n}`.") for n in range(number)]

    assert shown(report([lab], found)).count("aws pcs tag") == given


def test_a_reason_or_a_remedy_says_whose_it_is():
    labs = [cluster(f"lab-{n:02}") for n in range(12)]
    found = [
        finding(lab, "site.quota", severity="critical", summary=f"Cause {n % 2}.", remedy=f"Run `aws mend --id {n}`.")
        for n, lab in enumerate(labs)
    ]

    text = prose(shown(report(labs, found)))

    assert "lab-08/cpu and lab-10/cpu: Cause 0. lab-01/cpu, lab-03/cpu" in text
    assert "Fix for the first (lab-00/cpu): Run `aws mend --id 0`." in text
    assert "Each one's fix: `hpc-warden scan --rule site.quota`" in text


def test_in_full_an_identical_remedy_is_given_once_and_another_is_not_taken_for_it():
    lab = cluster()
    remedies = {"a": LONG_WAY, "b": f"{LONG_WAY} Twice.", "c": LONG_WAY}

    text = prose(shown(report([lab], [finding(lab, resource=name, remedy=way) for name, way in remedies.items()])))

    assert re.findall(r"Fix.*?[:.]", text) == ["Fix [1]:", "Fix:", "Fix [1], above."]


def test_an_account_is_not_counted_as_a_cluster():
    labs = [cluster(f"lab-{n}") for n in range(FEW)]
    found = [*map(finding, labs), finding(cluster("012345678901"), platform="account")]

    assert f"{FEW + 1} findings in {FEW} clusters" in shown(report(labs, found))


def test_namesakes_are_told_apart():
    twins = [cluster("lab", account) for account in ("111111111111", "222222222222")]

    text = shown(report(twins, [finding(twins[1], severity="critical")]))

    assert "  critical  lab (222222222222)\n" in text


def test_many_gaps_are_grouped_and_all_are_counted():
    denied = [cluster(f"lab-{n:03}", unread={"nodes": f"Denied on lab-{n:03}, request {n}"}) for n in range(200)]
    odd = [cluster(f"odd-{letter}", unread={"queues": f"Fault {letter}"}) for letter in "abcdefgh"]
    found = report([*denied, *odd])

    text, full = prose(shown(found)), prose(shown(found, verbose=True))

    assert text.startswith("208 clusters: 208 unread; 208 parts could not be read")
    assert "lab-007 and 192 more For the first: Denied on lab-000, request 0" in text
    assert "3 more parts of odd-f, odd-g and odd-h All 208, each with its reason: `hpc-warden scan --verbose`" in text
    assert all(gap.reason in full for gap in found.unread)


def test_verbose_lists_what_is_exempt():
    lab = cluster()
    found = report([lab], [finding(lab, exempt="Grant ends in March")])

    assert ["Grant ends in March" in shown(found, verbose=verbose) for verbose in (False, True)] == [False, True]
    assert "hpc-warden scan --verbose" in commands(shown(found))


@pytest.mark.parametrize("verbose", [False, True])
def test_other_peoples_text_stays_text(verbose):
    text = f"{HOSTILE}\n[red]:smile:"
    lab = cluster(text, unread={text: text})
    found = [finding(lab, resource=f"{text}{n}", severity="critical", summary=text, remedy=text) for n in range(12)]

    table = shown(report([lab], found), verbose=verbose)

    assert (table.replace("\n", "").isprintable(), "[red]:smile:" in table) == (True, True)
