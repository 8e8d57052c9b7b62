"""Dates of software and images that are known ahead. Today is 2027-01-04."""

from datetime import UTC, datetime

import pytest

DAY = 86400


def told(result, rule):
    return {each["resource"]: each for each in result.findings if each["rule"] == rule}


def severities(result, rule):
    return {name: each["severity"] for name, each in told(result, rule).items()}


def warning(days):
    return f"versions: {{warn_days: {days}}}"


@pytest.mark.parametrize(("days", "fires"), [(29, False), (30, True)])
def test_an_amis_deprecation_is_told_ahead_on_every_platform(site, as_json, days, fires):
    site.pcs("research").group("pcs", image=site.pcs_image(deprecated_in=30 * DAY))
    site.batch.environment("batch-own", image=site.image(deprecated_in=30 * DAY))
    default = site.batch.environment("batch-default")
    default.image = site.image(amazon=True, deprecated_in=30 * DAY)
    default.launch()
    site.parallelcluster("lab", official_image=site.parallelcluster_image(deprecated_in=30 * DAY))
    site.hyperpod("train").group("pod", CurrentImageId=site.image(deprecated_in=30 * DAY), ImageVersionStatus=None)

    found = told(as_json("scan", policy=warning(days)), "versions.image")

    assert set(found) == ({"pcs", "batch-own", "batch-default", "lab", "pod"} if fires else set())
    assert all("due to be deprecated on 2027-02-03, in 30 days" in each["summary"] for each in found.values())


def cluster_on(site, name, system, official):
    cluster = site.parallelcluster(name, config={"Image": {"Os": system}})
    site.services.ec2.records[cluster.image]["Name"] = f"aws-parallelcluster-3.16.1-{official}-hvm-x86_64-202609080000"
    cluster.launch()


@pytest.mark.parametrize(("days", "jammy"), [(147, {}), (148, {"jammy": "warning"})])
def test_a_parallelclusters_system_is_told_once(site, as_json, days, jammy):
    cluster_on(site, "jammy", "ubuntu2204", "ubuntu-2204-lts")
    cluster_on(site, "al2", "alinux2", "amzn2")
    cluster_on(site, "novel", "ubuntu2604", "ubuntu-2604-lts")

    result = as_json("scan", policy=warning(days))

    assert severities(result, "versions.end-of-life") == {"al2": "critical"} | jammy
    assert list(told(result, "versions.unverified")) == ["novel"]
    assert len(result.findings) == 2 + len(jammy)


def test_an_amis_system_counts_for_less_if_anyone_may_have_named_it(site, as_json):
    images = {
        "sample": site.image("aws-pcs-sample_ami-amzn2-x86_64-slurm-26.05-2026-09-10", amazon=True),
        "named": site.image("hpc-amzn2-2026"),
        "named-jammy": site.image("hpc_ubuntu-22.04_v7"),
        "current": site.image("hpc-al2023-2026"),
        "unnamed": site.image("signal2-portal2"),
    }
    cluster = site.pcs("research")
    for name, image in images.items():
        cluster.group(name, image=image)

    found = severities(as_json("scan", policy=warning(148)), "versions.end-of-life")

    assert found == {"sample": "critical", "named": "warning", "named-jammy": "info"}


@pytest.mark.parametrize(("days", "fires"), [(907, False), (908, True)])
def test_a_batch_image_type_is_told_ahead(site, as_json, days, fires):
    site.batch.environment("cpu").launch()

    found = told(as_json("scan", policy=warning(days)), "versions.end-of-life")

    assert list(found) == (["cpu"] if fires else [])
    assert not fires or "Amazon Linux 2023 (ECS_AL2023), which cpu uses, ends on 2029-06-30" in found["cpu"]["summary"]
    assert not fires or "AL2023" not in found["cpu"]["remedy"]


@pytest.mark.parametrize(
    ("slurm", "days", "words"),
    [("24.11", 146, None), ("24.11", 147, "by 2027-05-31, in 147 days"), ("24.05", 90, "at any time")],
)
def test_the_day_on_which_pcs_can_suspend_a_cluster_is_told_ahead(site, as_json, slurm, days, words):
    site.pcs("research", slurm=slurm)

    summary = told(as_json("scan", policy=warning(days)), "versions.end-of-life")["research"]["summary"]

    assert f"PCS can suspend the cluster {words}" in summary if words else "suspend" not in summary


def test_hyperpods_next_patch_is_a_warning_only_if_it_evicts(site, as_json):
    def patched(strategy, day):
        schedule = {"NextPatchDate": datetime(2027, 1, day, 3, tzinfo=UTC)}
        return {"AutoPatchConfig": {"PatchingStrategy": strategy, "CurrentPatchSchedule": schedule}}

    groups = {"drains": patched("DrainFirst", 14), "waits": patched("WhenIdle", 14)}
    site.hyperpod(
        "train", eks=True, groups=groups | {"later": patched("DrainFirst", 15), "past": patched("WhenIdle", 1)}
    )

    result = as_json("scan", policy=warning(10))

    assert severities(result, "versions.image") == {"drains": "warning", "waits": "info"}
    assert "2027-01-14 03:00 UTC" in told(result, "versions.image")["drains"]["summary"]


def test_the_last_month_of_a_hyperpod_release_is_told_until_hyperpod_calls_it_ended(site, as_json):
    first = {"CurrentImageReleaseVersion": "1.4.2", "DesiredImageReleaseVersion": "1.4.2"}
    ended = first | {"ImageVersionStatus": "EndOfLife"}
    site.hyperpod("kube", eks=True, groups={"first": first, "ended": ended, "second": 1})
    site.hyperpod("slurm", groups={"other-line": first})

    result = as_json("scan")

    assert result.rules == [("versions.end-of-life", "ended"), ("versions.end-of-life", "first")]
    assert "until January 2027" in told(result, "versions.end-of-life")["first"]["summary"]


def test_a_deadlines_notice_has_a_headline(site, deploy):
    site.parallelcluster("lab", version="3.15.0")
    stack = deploy("versions: {stop_idle_fleets_after: 2027-01-10}")

    stack.run()

    assert [each.headline for each in stack.findings("versions.deadline")] == [
        "the fleet will be stopped after 2027-01-10"
    ]
