"""The Kubernetes version under HyperPod and Batch. Today is 2027-01-04."""

import re
import shlex

import pytest

from tests.stored import stored_findings

OPERATIONS = ["DescribeCluster", "DescribeClusterVersions"]


@pytest.fixture(params=["hyperpod", "batch"])
def on_eks(request, site):
    """Builds `train` on an EKS cluster of that name, and returns the record and member that name the cluster."""

    def build(version):
        if request.param == "hyperpod":
            return site.hyperpod("train", eks=version).record["Orchestrator"]["Eks"], "ClusterArn"
        environment = site.batch.environment("train", kind="EKS", image_type="EKS_AL2023", kubernetes=version)
        site.batch.queue("jobs", [environment])
        return environment.record["eksConfiguration"], "eksClusterArn"

    return build


def eks_calls(aws):
    return [call.operation for call in aws.calls if call.service == "eks"]


def endings(stack, rule):
    return [record.ending for record in stored_findings(stack.store) if record.finding.rule == rule]


@pytest.mark.parametrize(
    ("version", "severity", "dates"),
    [
        ("1.35", "warning", "ends on 2027-03-27, in 82 days, and extended support on 2028-03-27"),
        ("1.32", "warning", "ended on 2026-03-23. Extended support costs more, and ends on 2027-03-23, in 78 days"),
        ("1.31", "critical", "ended on 2025-11-26, and extended support on 2026-11-26"),
    ],
)
def test_an_end_of_support_is_reported_with_both_dates(aws, on_eks, as_json, version, severity, dates):
    aws.switches.largest_page = 2
    on_eks(version)

    (finding,) = as_json("scan").findings

    assert (finding["rule"], finding["resource"], finding["severity"]) == ("versions.end-of-life", "train", severity)
    assert finding["summary"] == f"train runs on Kubernetes {version} (EKS cluster train). Standard support {dates}."


@pytest.mark.parametrize(("days", "found"), [(81, 0), (82, 1)])
def test_the_warning_starts_at_warn_days(on_eks, as_json, days, found):
    on_eks("1.35")

    assert len(as_json("scan", policy=f"versions: {{warn_days: {days}}}").findings) == found


@pytest.mark.parametrize(("day", "severity"), [(23, "warning"), (24, "critical")])
def test_it_is_critical_from_the_day_after_extended_support_ends(site, clock, as_json, day, severity):
    clock.move_to(f"2027-03-{day} 12:00:00+00:00")
    site.hyperpod("train", eks="1.32")

    assert [finding["severity"] for finding in as_json("scan").findings] == [severity]


@pytest.mark.parametrize("support", ["STANDARD", "EXTENDED"])
def test_the_remedy_leads_to_the_guide_and_says_when_eks_steps_in(site, as_json, support):
    site.hyperpod("train", eks="1.35")
    site.services.eks.clusters["train"]["upgradePolicy"]["supportType"] = support

    remedy = as_json("scan").findings[0]["remedy"]

    assert [shlex.split(text)[:3] for text in re.findall("`(.*?)`", remedy)] == [["hpc-warden", "upgrade", "train"]]
    assert f"Once {support.lower()} support has ended, EKS upgrades" in remedy


def test_no_upgrade_is_offered_to_a_version_that_does_not_exist(site, as_json):
    site.hyperpod("train", eks="1.35")
    del site.services.eks.versions["1.36"]

    assert as_json("scan").findings[0]["remedy"].startswith("EKS lists no next version")


@pytest.mark.parametrize(
    ("case", "why"),
    [
        ("unlisted", "does not give the ends of support"),
        ("undated", "does not give the ends of support"),
        ("gone", "is gone"),
        ("no version", "gives no version"),
        ("account", "another account or region"),
        ("region", "another account or region"),
    ],
)
def test_what_cannot_be_established_is_unverified(site, on_eks, as_json, case, why):
    record, member = on_eks("1.36")
    eks = site.services.eks
    match case:
        case "unlisted":
            del eks.versions["1.36"]
        case "undated":
            del eks.versions["1.36"]["endOfExtendedSupportDate"]
        case "gone":
            del eks.clusters["train"]
        case "no version":
            del eks.clusters["train"]["version"]
        case "account":
            record[member] = record[member].replace(site.account, "999988887777")
        case "region":
            record[member] = record[member].replace(site.region, "eu-west-1")

    result = as_json("scan")

    assert ([f["rule"] for f in result.findings], result.unread) == (["versions.unverified"], [])
    assert why in result.findings[0]["summary"]


@pytest.mark.parametrize("operation", OPERATIONS)
def test_a_denied_call_is_unread(aws, on_eks, as_json, operation):
    on_eks("1.36")
    assert as_json("scan").findings == []
    aws.fail("eks", operation, "AccessDeniedException")

    result = as_json("scan")

    assert (result.code, [gap["section"] for gap in result.unread]) == (3, ["kubernetes"])
    assert operation in result.unread[0]["reason"]


def test_a_finding_outlasts_a_denial_and_recovers_only_when_the_upgrade_is_seen(aws, site, on_eks, deploy):
    on_eks("1.32")
    stack = deploy()
    stack.run(2)
    site.services.eks.clusters["train"]["version"] = "1.36"
    aws.fail("eks", "DescribeClusterVersions", "AccessDeniedException")
    stack.wait(3600)
    stack.run(2)
    assert sorted(finding.rule for finding in stack.findings()) == ["coverage.unread", "versions.end-of-life"]

    aws.heal()
    stack.run()

    assert (stack.findings(), endings(stack, "versions.end-of-life")) == ([], ["recovered"])


def test_an_eks_cluster_that_goes_has_not_recovered(site, deploy):
    site.hyperpod("train", eks="1.32")
    stack = deploy()
    stack.run()
    del site.services.eks.clusters["train"]
    stack.wait(3600)
    stack.run()

    assert endings(stack, "versions.end-of-life") == ["superseded"]


def test_a_stack_reads_hourly_and_once_for_environments_that_share_a_cluster(aws, site, deploy):
    first, second, _ = (site.batch.environment(name, kind="EKS", kubernetes="1.32") for name in "abc")
    second.record["eksConfiguration"] = first.record["eksConfiguration"]
    stack = deploy()

    stack.run(3)
    assert sorted(eks_calls(aws)) == ["DescribeCluster", *OPERATIONS]
    assert sorted(finding.resource for finding in stack.findings("versions.")) == ["a", "b", "c"]

    stack.wait(3600)
    stack.run()
    assert len(eks_calls(aws)) == 6


def test_an_environment_that_comes_or_goes_does_not_wait_for_the_hour(site, deploy):
    site.batch.environment("current", kind="EKS")
    stack = deploy()
    stack.run()

    old = site.batch.environment("old", kind="EKS", image_type="EKS_AL2", kubernetes="1.32")
    stack.run()
    assert sorted("Kubernetes" in finding.summary for finding in stack.findings("versions.")) == [False, True]

    old.delete()
    stack.run()
    assert endings(stack, "versions.end-of-life") == ["deleted", "deleted"]


def test_eks_is_not_called_where_nothing_runs_on_it(aws, site, as_json):
    site.hyperpod("slurm")
    site.batch.environment("ecs")

    assert (as_json("scan").unread, eks_calls(aws)) == ([], [])
