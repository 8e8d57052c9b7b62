"""The table of the estate, wherever it is shown."""

import re

import pytest

from tests.stored import stored_overviews

OLD = {"ImageVersionStatus": "UpdateAvailable"}


def standings(found):
    return [(row["cluster"], row["state"]) for row in found.upgrades]


def test_the_most_pressing_comes_first_and_every_format_agrees(site, cli, ask):
    site.hyperpod("a-fine")
    site.hyperpod("b-untracked", groups={"gpu": {"ImageVersionStatus": None}})
    site.hyperpod("c-old", groups={"gpu": OLD}, tags={"Owner": "<b>ml"})
    site.batch.environment("cpu", image_type="ECS_AL2")

    found = ask("upgrade")

    order = [("batch", "behind"), ("c-old", "behind"), ("b-untracked", "unknown"), ("a-fine", "current")]
    assert (standings(found), found.code) == (order, 0)
    assert ask("scan").upgrades == found.upgrades
    row = r"batch +ECS_AL2 +AL2023 +2026-06-30 +- +- +Update cpu in place"
    assert re.search(row, cli("upgrade").stdout)
    table = cli("scan", "--format", "html").stdout.partition('id="upgrades"')[2].partition("</table>")[0]
    assert re.findall(r'scope="row"><a [^>]*>([^<]+)', table) == [name for name, _ in order]
    assert "&lt;b&gt;ml" in table
    assert standings(ask("upgrade", "--cluster", "c-*")) == [("c-old", "behind")]


@pytest.mark.parametrize("operation", ["DescribeCluster", "ListClusterNodes"])
def test_what_is_unread_is_unknown(aws, site, ask, operation):
    site.hyperpod("train")
    aws.fail("sagemaker", operation, "AccessDeniedException")

    found = ask("upgrade")

    assert (standings(found), found.code) == ([("train", "unknown")], 3)


def test_an_exempt_cluster_is_still_behind_but_does_not_press(site, cli, ask):
    for name in ("a", "b"):
        site.hyperpod(name, groups={"gpu": OLD})
    cli(
        "validate",
        policy="exemptions: [{match: {name: a}, rules: [versions.image], reason: Frozen, until: 2027-06-01}]",
    )

    rows = ask("upgrade").upgrades

    assert [(row["cluster"], row["state"], row["exempt"]) for row in rows] == [
        ("b", "behind", False),
        ("a", "behind", True),
    ]


def test_thirty_clusters_fit_80_columns(site, cli, monkeypatch):
    for number in range(30):
        site.hyperpod("x" * (2 * number + 1), groups={"gpu": OLD}, tags={"Owner": "computational-fluid-dynamics"})
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("COLUMNS", "80")

    text = re.sub(r"\x1b\[[\d;]*m", "", cli("upgrade").stdout)

    assert max(map(len, text.splitlines())) <= 80
    assert text.count("computational-fluid-dynamics") == text.count("HyperPod AMI 2.1.0") == 30


@pytest.mark.parametrize(("version", "state"), [("1.33", "behind"), (True, "current")])
def test_the_stacks_row_stays_the_same_while_kubernetes_is_not_due_to_be_read(site, deploy, version, state):
    pod, stack = site.hyperpod("train", eks=version), deploy()

    def after_a_pass():
        stack.wait(16 * 60)
        stack.run()
        return next(each.upgrade for each in stored_overviews(stack.store) if each.target.name == "train")

    (only,) = {after_a_pass() for _ in range(3)}
    pod.set_group("workers", **OLD)

    assert (only.state, after_a_pass().state) == (state, "behind")


def test_a_plan_for_versions_points_to_upgrade(site, cli):
    site.hyperpod("train", eks=True, groups={"gpu": OLD | {"AutoPatchConfig": {"PatchingStrategy": "WhenIdle"}}})

    versions, tags = (cli("plan", "--only", duty).stdout for duty in ("versions", "tags"))

    assert ("no changes" in versions, "`hpc-warden upgrade`" in versions, "upgrade" in tags) == (False, True, False)
