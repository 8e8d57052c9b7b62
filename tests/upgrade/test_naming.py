"""Which cluster `upgrade` is asked about."""

import shlex

import pytest

from tests.upgrade.asking import guide


def test_an_unknown_name_gets_the_nearest_and_reads_no_cluster(aws, site, cli):
    site.pcs("research")
    aws.calls.clear()

    result = cli("upgrade", "reserch")

    assert result.exit_code == 2
    assert "did you mean 'research'?" in result.stderr
    assert "GetCluster" not in {call.operation for call in aws.calls}


@pytest.mark.parametrize(
    ("arguments", "error"),
    [
        (["a", "--config", "c.yaml"], "not both"),
        (["a", "--cluster", "b"], "not both"),
        ([""], "CLUSTER is empty"),
        (["a", "--to", ""], "--to is empty"),
        (["--to", "3.16.1"], "--to needs a CLUSTER"),
        (["--output", "out"], "--output needs a CLUSTER"),
        (["a", "--pcluster-version", "3.9.0"], "only with --config"),
        (["--config", "c.yaml", "--cluster", "dev-*"], "one name"),
        (["--config", "c.yaml", "--owner", "ml"], "--owner does not go with --config"),
    ],
)
def test_bad_usage_is_refused_before_any_call(aws, cli, arguments, error):
    result = cli("upgrade", *arguments)

    assert (result.exit_code, aws.calls) == (2, [])
    assert error in result.stderr


def test_an_ambiguous_name_gives_a_command_for_each_and_only_that_one_is_read(aws, site, cli):
    site.hyperpod("train")
    site.hyperpod("other")
    site.batch.environment("train")

    result = cli("upgrade", "train")
    ways = [shlex.split(line)[1:] for line in result.stderr.splitlines() if line.startswith("  hpc-warden")]
    aws.calls.clear()

    assert result.exit_code == 2
    assert [guide(cli, *way[1:]).platform for way in ways] == ["batch", "hyperpod"]
    assert [call.operation for call in aws.calls].count("DescribeCluster") == 1


def test_an_owner_settles_a_name(site, cli):
    site.hyperpod("train", tags={"Owner": "ml"})
    site.batch.environment("train")

    assert guide(cli, "train", "--owner", "ml").platform == "hyperpod"
    assert cli("upgrade", "train", "--owner", "nobody").exit_code == 2


def test_a_listing_that_fails_may_hide_the_name_or_a_namesake(aws, site, cli):
    site.hyperpod("train")
    aws.fail("pcs", "ListClusters", "AccessDeniedException")

    assert [cli("upgrade", name).exit_code for name in ("absent", "train")] == [3, 3]
    assert cli("upgrade", "train", "--platform", "hyperpod").exit_code == 0


def test_a_cluster_that_cannot_be_read_gets_no_guide(aws, site, cli):
    site.hyperpod("train")
    aws.fail("sagemaker", "DescribeCluster", "AccessDeniedException")

    result = cli("upgrade", "train")

    assert (result.exit_code, result.stdout, "AccessDenied" in result.stderr) == (3, "", True)


def test_the_command_comes_last_and_unbroken_and_nothing_is_changed(aws, site, cli, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    site.batch.environment("cpu", image_type="ECS_AL2", strategy="BEST_FIT")
    aws.calls.clear()

    *rest, last = cli("upgrade", "cpu").stdout.splitlines()

    assert last == guide(cli, "cpu").command
    assert max(map(len, rest)) <= 80 < len(last)
    assert all(call.operation.startswith(("Describe", "List", "Get")) for call in aws.calls)
