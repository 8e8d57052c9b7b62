"""`--cluster`, `--platform`, `--account`, `--owner` and `--rule`."""

from types import SimpleNamespace

import pytest

from hpc_warden_standin import ACCOUNT

SPOKE = "111122223333"
POLICY = f"accounts: [{SPOKE}]\nclusters: [{{match: {{platform: pcs}}, queues: {{'batch': [new]}}}}]\n"
COMMANDS = [("scan",), ("plan",), ("apply", "--yes"), ("status",), ("history",)]


def drifting(site, name, owner=None, queue_owner=None):
    cluster = site.pcs(name, tags={"Owner": owner} if owner else {})
    cluster.group("new")
    queue = cluster.queue("batch", [cluster.group("old")])
    if queue_owner:
        queue.tags["Owner"] = queue_owner
    return cluster


@pytest.fixture
def estate(aws, site, cli):
    clusters = {
        "dev-a": drifting(site, "dev-a", "ml"),
        "dev-b": drifting(site, "dev-b", "physics"),
        "shared": drifting(site, "shared", queue_owner="bio"),
        "prod": drifting(aws.site(SPOKE), "prod", "ml"),
    }
    clusters["shared"].queue("other").set_status("UPDATE_FAILED")
    site.hyperpod("train", tags={"Owner": "vision"}).set_group("workers", Status="Failed")
    cli("validate", policy=POLICY)

    def mended():
        return {name for name, cluster in clusters.items() if cluster.mappings["batch"] == ["new"]}

    return SimpleNamespace(clusters=clusters, mended=mended)


def names(items):
    return {item["cluster"] for item in items}


def calls_about(aws, cluster):
    return [call.operation for call in aws.calls if cluster.id in str(call.params)]


def deny_tags(aws, monkeypatch, cluster):
    fault = aws.fail("pcs", "ListTagsForResource", "AccessDeniedException")
    monkeypatch.setattr(fault, "strikes", lambda call: call.params.get("resourceArn") == cluster.arn)


SCOPES = [
    ("--cluster dev-*", {"dev-a", "dev-b"}),
    ("--cluster dev-a --cluster prod", {"dev-a", "prod"}),
    (f"--account {SPOKE}", {"prod"}),
    ("--owner ml", {"dev-a", "prod"}),
    ("--owner bio", {"shared"}),
    (f"--owner ml --account {ACCOUNT} --platform pcs --rule mappings.*", {"dev-a"}),
]


@pytest.mark.parametrize(("scope", "expected"), SCOPES)
def test_scan_plan_apply_and_history_keep_to_the_scope(estate, ask, scope, expected):
    words = scope.split()

    assert names(ask("scan", *words).findings) == names(ask("plan", *words).changes) == expected
    assert (ask("apply", "--yes", *words).code, estate.mended()) == (0, expected)
    ask("apply", "--yes")
    assert names(ask("history", "--local", *words).changes) == expected


def test_status_keeps_to_the_scope(estate, operated, ask):
    operated(POLICY + "tags: {Owner: {required: false}}", duties=[]).run(2)

    for scope, expected in SCOPES:
        status = ask("status", *scope.split())
        assert (names(status.findings), len(status.clusters)) == (expected, len(expected)), scope
    assert {finding["resource"] for finding in ask("status", "--owner", "bio").findings} == {"batch"}
    assert [ask("status", "--fail-on", "critical", "--cluster", name).code for name in ("dev-a", "train")] == [0, 1]


def test_what_is_left_out_is_not_read(estate, aws, ask):
    aws.calls.clear()

    ask("scan", "--account", ACCOUNT, "--platform", "pcs", "--cluster", "dev-a")

    assert not any(SPOKE in f"{call.account} {call.params}" for call in aws.calls)
    assert not {call.service for call in aws.calls} & {"batch", "sagemaker"}
    assert calls_about(aws, estate.clusters["dev-b"]) == []


def test_of_another_owners_cluster_only_the_tags_are_read(estate, aws, ask):
    aws.calls.clear()

    ask("plan", "--owner", "ml")

    # A queue or a group may have an owner of its own.
    parts = {"ListQueues", "GetQueue", "ListComputeNodeGroups", "GetComputeNodeGroup"}
    assert set(calls_about(aws, estate.clusters["dev-b"])) == {"GetCluster", "ListTagsForResource", *parts}
    assert "DescribeInstances" not in calls_about(aws, estate.clusters["shared"])
    assert "ListClusterNodes" not in {call.operation for call in aws.calls}


def test_every_platform_can_be_picked_by_owner(site, ask):
    site.parallelcluster("lab", tags={"Owner": "a"}, fleet="PROTECTED")
    site.hyperpod("train", tags={"Owner": "b"}).set_group("workers", Status="Failed")
    site.batch.environment("spot", status="INVALID", tags={"Owner": "c"})

    found = [{finding["platform"] for finding in ask("scan", "--owner", owner).findings} for owner in "abc"]

    assert found == [{"parallelcluster"}, {"hyperpod"}, {"batch"}]


@pytest.mark.parametrize("glob", ["ml", "Ml", "M*"])
def test_an_owner_is_picked_however_its_tags_are_capitalised(site, ask, glob):
    for name, owner in {"lower": "ml", "upper": "ML", "padded": "ml ", "other": "physics"}.items():
        site.pcs(name, tags={"Owner": owner}).group("cpu").set_status("UPDATE_FAILED")

    assert names(ask("scan", "--owner", glob).findings) == {"lower", "upper", "padded"}


def test_a_cluster_whose_tags_are_unread_is_a_gap_and_is_not_changed(estate, aws, operated, ask, monkeypatch):
    estate.clusters["dev-b"].queue("mine").tags["Owner"] = "ml"
    deny_tags(aws, monkeypatch, estate.clusters["dev-b"])
    operated(POLICY, duties=[]).run(2)

    for command in (("scan",), ("status",), ("apply", "--yes")):
        result = ask(*command, "--owner", "ml")
        assert (result.code, names(result.unread)) == (3, {"dev-b"})
    assert estate.mended() == {"dev-a", "prod"}
    assert ask("scan", "--owner", "physics").code == 3


def test_a_cluster_that_changes_hands_after_the_plan_is_left_alone(estate, cli, monkeypatch):
    def hand_over(*_):
        estate.clusters["dev-a"].tags["Owner"] = "physics"
        return True

    monkeypatch.setattr("click.confirm", lambda *_, **__: hand_over())

    cli("apply", "--owner", "ml")

    assert estate.mended() == {"prod"}


def test_a_write_that_also_fixes_a_rule_that_is_left_out_is_held(site, cli, ask):
    cluster = site.pcs("research", tags={"Owner": "a", "Project": "x"})
    group = cluster.group("cpu")
    cli("apply", "--yes", policy="tags: {Project: }")
    cluster.tags["Project"] = "y"
    cli("validate", policy="tags: {Owner: , Project: }")

    (change,) = ask("apply", "--yes", "--rule", "tags.missing").changes

    assert (change["state"], "tags.stale" in change["reason"], group.tags["Project"]) == ("held", True, "x")
    ask("apply", "--yes", "--rule", "tags.*")
    assert (group.tags["Owner"], group.tags["Project"]) == ("a", "y")


def test_what_is_left_out_uses_none_of_the_budget(estate, as_json):
    result = as_json("plan", "--owner", "bio", policy=POLICY + "limits: {changes_per_hour: 1}")
    assert [change["state"] for change in result.changes] == ["planned"]


@pytest.mark.parametrize("command", COMMANDS)
def test_a_glob_that_matches_nothing_is_an_error_with_the_nearest_name(estate, operated, cli, command):
    operated(POLICY, duties=[]).run(2)
    slips = [
        ("--cluster dev-a --cluster prdo", "'prdo'", "'prod'?"),
        ("--cluster dev", "'dev'", "'dev*'?"),
        ("--platform pcss", "'pcss'", "'pcs'?"),
        ("--account 11112222333", "'11112222333'", f"'{SPOKE}'?"),
        ("--owner phisics", "'phisics'", "'physics'?"),
        ("--rule mapping.drift", "'mapping.drift'", "'mappings.drift'?"),
        ("--platform batch", "--platform batch", "no cluster"),
        ("--cluster train --platform pcs", "'train'", "within --platform pcs"),
    ]

    for scope, *words in slips:
        result = cli(*command, *scope.split())
        assert (result.exit_code, result.stdout) == (2, ""), scope
        assert all(word in result.stderr for word in words), result.stderr
    assert cli(*command, "--cluster", "").exit_code == 2
    assert estate.mended() == set()


@pytest.mark.parametrize("command", COMMANDS)
def test_a_quiet_rule_or_cluster_is_fine_and_an_unread_listing_is_not(site, aws, operated, cli, command):
    cluster = site.pcs("research", slurm="26.05")
    cluster.queue("batch", [cluster.group("cpu")])
    stack = operated()
    stack.run(2)
    assert cli(*command, "--rule", "tags.missing", "--cluster", "research").exit_code == 0

    aws.fail("sagemaker", "ListClusters", "AccessDeniedException")
    stack.run(2)

    unsure = cli(*command, "--cluster", "train")
    assert (unsure.exit_code, "not certain" in unsure.stderr) == (3, True)
    assert cli(*command, "--cluster", "train", "--platform", "pcs").exit_code == 2
    assert cli(*command, "--platform", "pcs").exit_code == 0


def test_an_account_in_a_unit_is_found_without_listing_the_home_accounts_clusters(aws, site, as_json):
    client = site.client("organizations")
    client.create_organization()
    root = client.list_roots()["Roots"][0]["Id"]
    unit = client.create_organizational_unit(ParentId=root, Name="research")["OrganizationalUnit"]["Id"]
    account = client.create_account(AccountName="lab", Email="lab@example.com")["CreateAccountStatus"]["AccountId"]
    client.move_account(AccountId=account, SourceParentId=root, DestinationParentId=unit)
    drifting(aws.site(account), "far")
    aws.calls.clear()

    assert names(as_json("scan", "--account", account, policy=f"accounts: {unit}").findings) == {"far"}
    assert {call.service for call in aws.calls if call.account == ACCOUNT} == {"sts", "organizations", "pricing"}
    aws.fail("organizations", "*", "AccessDeniedException")
    assert (as_json("scan", "--account", account).code, as_json("scan", "--account", ACCOUNT).code) == (3, 0)


def test_a_cluster_that_is_left_out_is_not_taken_for_missing(estate, as_json):
    policy = "clusters: [{match: {name: dev-b}, queues: {batch: [new]}}, {match: {name: gone}, queues: {a: [b]}}]"

    assert as_json("plan", "--cluster", "dev-a", policy=policy).code == 0
    assert [finding["rule"] for finding in as_json("scan", "--rule", "coverage.unm*").findings] == [
        "coverage.unmatched"
    ]


def test_each_scope_has_its_own_baseline(estate, cli):
    def changes(*scope):
        page = cli("scan", "--format", "html", *scope).stdout
        return page.partition('id="changes"')[2].partition("</section>")[0]

    changes()
    assert "dev-b" not in changes("--owner", "ml")
    estate.clusters["dev-a"].tags["Owner"] = "physics"
    assert "dev-a" not in changes("--owner", "ml")
    estate.clusters["prod"].delete()
    assert "prod" in changes()


def test_a_remedy_that_offers_apply_reaches_no_further_than_the_command_that_showed_it(drifted, cli):
    result = cli("scan", "--cluster", "res*", "--policy", "policy.yaml", policy=drifted.policy)

    assert "`hpc-warden apply --only mappings --cluster 'res*' --policy policy.yaml`" in result.stdout
