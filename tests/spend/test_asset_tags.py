"""A cluster's own assets inherit its tags. Those that may be shared are reported, and never written."""

import json
from types import SimpleNamespace

import pytest

from hpc_warden.model import MARKER
from hpc_warden_standin import events
from tests.stored import stored_overviews

TAGS = {"CostCenter": "10001"}
POLICY = "tags: {CostCenter: }\n"
FORCING = "tags: {CostCenter: {overwrite: true}, Environment: {default: dev}}\n"


def listing(*ids, match="name: research", more=""):
    return f"clusters: [{{match: {{{match}}}, storage: [{', '.join(ids)}]{more}}}]\n"


def writes_to(aws, *ids):
    """Whatever the service, and whether or not it succeeded. Our own table and topics only tell of them."""
    own = ("dynamodb", "sns", "sqs", "events", "s3", "lambda")
    calls = (call for call in aws.writes if call.service not in own)
    return [call.operation for call in calls if any(id_ in json.dumps(call.params) for id_ in ids)]


def about(found, id_):
    return [finding for finding in found.findings if finding["resource"] == id_]


MADE = {
    "lustre": lambda storage, cluster, tags: storage.managed(cluster, "FsxLustre", tags=tags),
    "efs": lambda storage, cluster, tags: storage.managed(cluster, "Efs", tags=tags),
    "ebs": lambda storage, cluster, tags: storage.managed(cluster, "Ebs", tags=tags),
    "raid": lambda storage, cluster, tags: storage.raid(cluster, tags=tags)[0],
    "address": lambda storage, cluster, tags: storage.elastic_ip(cluster, tags=tags),
    "load balancer": lambda storage, cluster, tags: storage.load_balancer(cluster, tags=tags),
    "log group": lambda storage, cluster, tags: storage.log_group(cluster, tags=tags),
}
LISTED = {
    "cache": lambda site: site.storage.file_cache(),
    "fsx volume": lambda site: site.storage.fsx_volume()[0],
    "reservation": lambda site: site.reservation(),
    "listed efs": lambda site: site.storage.efs(),
    "listed ebs": lambda site: site.storage.volume(),
}


@pytest.fixture
def owned(site):
    """An asset of one kind with the given tags, which is the cluster's own."""

    def build(kind, tags=None, cluster_tags=TAGS):
        cluster = site.parallelcluster("research", tags=cluster_tags, login_nodes=1)
        if kind in MADE:
            return SimpleNamespace(id=MADE[kind](site.storage, cluster, tags or {}), entry="", cluster=cluster)
        id_ = LISTED[kind](site)
        return SimpleNamespace(id=id_, entry=listing(id_), cluster=cluster)

    return build


@pytest.mark.parametrize("kind", [*MADE, *LISTED])
def test_each_kind_is_tagged_confirmed_and_undone(site, owned, cli, as_json, ask, kind):
    asset = owned(kind)
    before = site.tags(asset.id)

    applied = as_json("apply", "--yes", "--only", "tags", policy=POLICY + asset.entry)

    assert {change["state"] for change in applied.changes if change["action"] == "tag-asset"} == {"applied"}
    assert site.tags(asset.id).keys() - before.keys() == {"CostCenter", MARKER}
    assert site.tags(asset.id)["CostCenter"] == "10001"

    [entry] = [each for each in ask("history", "--local").changes if each["ids"][0].endswith(asset.id)]
    assert cli("undo", entry["id"], "--yes", "--local").exit_code == 0
    cli("apply", "--yes", "--only", "tags")
    assert site.tags(asset.id) == before


def test_the_deployed_stack_tags_a_managed_file_system_and_follows_the_cluster(site, owned, deploy):
    asset, stack = owned("lustre"), deploy(POLICY)
    stack.run(3)
    assert site.tags(asset.id)["CostCenter"] == "10001"

    asset.cluster.stack.tags["CostCenter"] = "10002"
    stack.run(3)

    assert site.tags(asset.id)["CostCenter"] == "10002"
    assert [each.summary for each in stack.findings() if each.resource == asset.id] == []


@pytest.mark.parametrize(("overwrite", "kept"), [("false", "20002"), ("true", "10001")])
def test_an_own_assets_own_value_yields_only_to_overwrite(site, owned, cli, overwrite, kept):
    asset = owned("efs", {"CostCenter": "20002"})

    cli("apply", "--yes", policy=f"tags: {{CostCenter: {{overwrite: {overwrite}}}}}")

    assert site.tags(asset.id)["CostCenter"] == kept


@pytest.mark.parametrize("kind", MADE)
@pytest.mark.parametrize(("others", "is_written"), [(47, True), (48, False)])
def test_fifty_tags_is_the_limit(aws, site, owned, as_json, kind, others, is_written):
    """The stack's own two take slots too."""
    asset = owned(kind, {f"key{number}": "x" for number in range(others)})

    found = as_json("apply", "--yes", policy=POLICY)

    assert ("CostCenter" in site.tags(asset.id)) is is_written
    assert ("tags.blocked" in [rule for rule, _ in found.rules]) is not is_written
    assert [call for call in aws.writes if call.error] == []


@pytest.mark.parametrize("kind", MADE)
def test_only_ec2_takes_a_comma(aws, site, owned, as_json, kind):
    asset = owned(kind, cluster_tags={"Owner": "one, two"})

    found = as_json("apply", "--yes", policy="tags: {Owner: }")

    takes_it = kind in ("ebs", "raid", "address")
    assert ("Owner" in site.tags(asset.id), "tags.blocked" in dict(found.rules)) == (takes_it, not takes_it)
    assert [call for call in aws.writes if call.error] == []


@pytest.mark.parametrize("tags", [{}, {"CostCenter": "30003"}, {"cost-center": "30003"}])
def test_shared_storage_is_never_written(aws, site, deploy, cli, tags):
    storage = site.storage
    one = site.parallelcluster("one", tags=TAGS)
    two = site.pcs("two", tags={"CostCenter": "10002"}).group("cpu")
    systems = [storage.lustre(tags=tags), storage.efs(tags=tags)]
    others = [storage.volume(tags=tags), storage.file_cache(tags=tags), storage.fsx_volume(tags=tags)[0]]
    for id_ in (*systems, *others):
        storage.mount(one, id_)
    for id_ in systems:
        storage.mount(two, id_)
    storage.mount(site.hyperpod("three", tags=TAGS), systems[0])
    storage.mount_in_jobs(site.batch.definition("solve"), systems[1])
    shared = [*systems, *others, storage.elastic_ip(one, storage.address(tags=tags))]
    policy = """
        tags: {CostCenter: {overwrite: true, aliases: [cost-center]}, Environment: {default: dev}}
        clusters: [{override_stacks: true, tags: {Environment: prod}}]
    """

    stack = deploy(policy)
    stack.put(events.instance_state(one.head, "running"))
    stack.run(3)
    cli("apply", "--yes", "--local", policy=policy)

    assert site.tags(one.head.volume)["Environment"] == "prod"
    assert (writes_to(aws, *shared), [site.tags(id_) for id_ in shared]) == ([], [tags] * len(shared))
    reported = {(each.cluster, each.resource) for each in stack.findings() if each.rule == "tags.missing"}
    assert reported >= {("one", id_) for id_ in shared} | {("two", id_) for id_ in systems}
    assert reported >= {("three", systems[0]), ("batch", systems[1])}


def test_a_shared_file_systems_finding_says_how_to_tag_it_and_ends_when_it_is(site, deploy):
    shared = site.storage.lustre(tags={"Owner": "storage"})
    site.storage.mount(site.parallelcluster("research", tags=TAGS | {"Owner": "lab"}), shared)
    stack = deploy(POLICY)
    stack.run()
    [finding] = [each for each in stack.findings() if each.resource == shared]
    assert (finding.rule, finding.owner) == ("tags.missing", "storage")
    assert "`aws fsx tag-resource --resource-arn arn:aws:fsx:" in finding.remedy
    assert "10001" not in finding.remedy
    assert "list it under `storage`" in finding.remedy

    site.services.fsx.tags[shared]["CostCenter"] = "30003"
    stack.run(3)

    assert [each for each in stack.findings() if each.resource == shared] == []


def test_storage_that_another_cluster_made_follows_only_its_maker(site, cli):
    maker = site.parallelcluster("maker", tags=TAGS)
    made = site.storage.managed(maker, tags={})
    site.storage.mount(site.parallelcluster("guest", tags={"CostCenter": "10002"}), made)

    cli("apply", "--yes", "--cluster", "guest", policy=FORCING)
    assert "CostCenter" not in site.tags(made)
    cli("apply", "--yes")
    assert site.tags(made)["CostCenter"] == "10001"


def test_sharing_a_stack_does_not_make_a_file_system_a_pcs_clusters_own(aws, site, cli):
    group, shared = site.pcs("research", tags=TAGS, stack="site").group("cpu"), site.storage.lustre()
    site.services.fsx.tags[shared] |= site.owned_by("site", "AWS::FSx::FileSystem", shared)
    site.storage.mount(group, shared)

    cli("apply", "--yes", policy=FORCING + "clusters: [{override_stacks: true}]")

    assert (group.tags["CostCenter"], writes_to(aws, shared)) == ("10001", [])


@pytest.mark.parametrize("shown_by", ["the stack's outputs", "when it was attached"])
def test_the_tagger_leaves_the_head_nodes_shared_volumes_alone_at_no_cost(aws, site, deploy, shown_by):
    plain, cluster = site.parallelcluster("plain", tags=TAGS), site.parallelcluster("research", tags=TAGS)
    managed, external = site.storage.managed(cluster, "Ebs", tags={}), site.storage.volume()
    site.storage.mount(cluster, external)
    if shown_by == "when it was attached":
        cluster.stack.outputs.clear()
    else:
        for id_ in (managed, external):
            site.storage.attach(id_, cluster.head, after=0, deleted_with_it=True)
    stack, calls = deploy(FORCING), []

    for each in (plain, cluster):
        aws.calls.clear()
        body = json.dumps(events.instance_state(each.head, "running"))
        stack.invoke("tagger", {"Records": [{"messageId": each.name, "body": body}]})
        calls.append([call.operation for call in aws.calls if call.service in ("ec2", "cloudformation", "s3")])

    assert site.tags(cluster.head.volume)["Environment"] == "dev"
    assert (writes_to(aws, managed, external), calls[1]) == ([], calls[0])


def test_a_managed_volume_is_written_once(aws, owned, as_json):
    asset = owned("ebs")

    planned = as_json("plan", policy=FORCING).changes

    assert [each["action"] for each in planned if asset.id in str(each["ids"])] == ["tag-asset"]


@pytest.mark.parametrize(
    ("after", "deleted_with_it", "is_the_nodes"), [(5, False, True), (6, False, False), (600, True, True)]
)
def test_a_volume_is_a_nodes_if_it_came_or_will_go_with_it(site, as_json, after, deleted_with_it, is_the_nodes):
    [node], volume = site.pcs("research", tags=TAGS).group("login").launch(age=3600), site.storage.volume()
    site.storage.attach(volume, node, after=after, deleted_with_it=deleted_with_it)
    node.stop()
    node.start()

    found = as_json("apply", "--yes", policy=POLICY)

    assert ("CostCenter" in site.tags(volume), not about(found, volume)) == (is_the_nodes, is_the_nodes)


def test_a_nodes_own_volume_that_is_also_listed_is_tagged_with_its_node(site, as_json):
    [node], volume = site.pcs("research", tags=TAGS).group("login").launch(), site.storage.volume()
    site.storage.attach(volume, node, after=0)

    found = as_json("plan", policy=POLICY + listing(volume))

    assert ([each["action"] for each in found.changes if volume in str(each["ids"])]) == ["tag-nodes"]
    assert about(found, volume) == []


@pytest.mark.parametrize("platform", ["pcs", "hyperpod", "batch"])
def test_listed_storage_is_tagged_on_every_platform(site, cli, platform):
    if platform == "batch":
        site.batch.environment("cpu")
    else:
        getattr(site, platform)("research", tags=TAGS)
    scratch, match = site.storage.lustre(), "platform: batch" if platform == "batch" else "name: research"

    cli("apply", "--yes", policy=POLICY + listing(scratch, match=match, more=', tags: {CostCenter: "10009"}'))

    assert site.tags(scratch)["CostCenter"] == ("10009" if platform == "batch" else "10001")


@pytest.mark.parametrize(("stack_is_live", "more"), [(True, ""), (True, ", override_stacks: true"), (False, "")])
def test_listed_storage_is_held_while_another_stack_owns_it(site, as_json, stack_is_live, more):
    old = site.parallelcluster("old")
    retained = site.storage.managed(old, retain=True)
    site.parallelcluster("research", tags=TAGS)
    if not stack_is_live:
        old.delete()

    found = as_json("plan", policy=POLICY + listing(retained, more=more))

    [change] = [each for each in found.changes if each["resource"] == retained]
    is_held = stack_is_live and not more
    assert (change["state"], "stack old" in change["reason"]) == ("held" if is_held else "planned", is_held)


def test_storage_that_is_listed_for_a_name_that_two_clusters_have_is_not_written(aws, site, as_json):
    site.pcs("research", tags=TAGS)
    site.hyperpod("research", tags={"CostCenter": "10002"})
    scratch = site.storage.lustre()

    found = as_json("apply", "--yes", policy=POLICY + listing(scratch))
    assert writes_to(aws, scratch) == []
    assert ["a cluster named research too" in each["reason"] for each in found.changes] == [True, True]

    as_json("apply", "--yes", policy=POLICY + listing(scratch, match="name: research, platform: hyperpod"))
    assert site.tags(scratch)["CostCenter"] == "10002"


def test_a_listed_id_that_is_not_found_is_a_finding_and_one_that_is_unread_is_not(aws, site, as_json):
    site.pcs("research")
    gone = "fs-0123456789abcdef0"

    assert ("coverage.unmatched", gone) in as_json("scan", policy=listing(gone)).rules
    aws.fail("fsx", "*", "AccessDeniedException")
    # The account's own search for leftovers is denied too.
    assert as_json("scan").rules == [("coverage.unread", site.account), ("coverage.unread", "research")]


@pytest.mark.parametrize(
    ("entries", "cause"),
    [
        ("{match: {name: a}, storage: [ID, ID]}", "lists ID twice"),
        ("{match: {name: a}, storage: [ID]}, {match: {name: b}, storage: ID}", "entries 1 and 2 of `clusters` both"),
        ("{match: {name: 'dev-*'}, storage: [ID]}", "can match several clusters"),
        ("{match: {platform: pcs, tags: {Team: ml}}, storage: [ID]}", "can match several clusters"),
        ("{storage: [ID]}", "can match several clusters"),
        ("{match: {name: a}, storage: [scratch]}", "the id of a file system"),
    ],
)
def test_storage_must_be_one_clusters(cli, entries, cause):
    id_ = "fs-0123456789abcdef0"

    result = cli("validate", policy=f"clusters: [{entries.replace('ID', id_)}]")

    assert result.exit_code != 0
    assert cause.replace("ID", id_) in " ".join(result.output.split())


def test_a_denied_read_of_storage_writes_no_asset_and_still_tags_nodes(aws, site, owned, as_json):
    asset = owned("lustre")
    aws.fail("cloudformation", "ListStackResources", "AccessDenied")

    found = as_json("apply", "--yes", policy=POLICY)

    assert (writes_to(aws, asset.id), about(found, asset.id)) == ([], [])
    assert site.tags(asset.cluster.head.interface)["CostCenter"] == "10001"
    assert ("coverage.unread", "research") in found.rules


def test_an_exemption_holds_an_assets_write(aws, owned, cli):
    asset = owned("lustre")

    cli("apply", "--yes", policy=POLICY + f"exemptions: [{{reason: agreed, resources: [{asset.id}]}}]")

    assert writes_to(aws, asset.id) == []


def test_coverage_counts_assets_and_is_unknown_while_they_are_unread(aws, site, deploy):
    group = site.pcs("research", tags=TAGS).group("cpu", tags=TAGS)
    for tags in (TAGS, {}):
        site.storage.mount(group, site.storage.lustre(tags=tags))
    stack = deploy(POLICY, duties=[])

    def coverage():
        # A quiet cluster's storage is read hourly.
        stack.run(12)
        [overview] = [each for each in stored_overviews(stack.store) if not each.target.is_account]
        return overview.tagged, overview.taggable

    assert coverage() == (3, 4)
    aws.fail("fsx", "*", "AccessDeniedException")
    assert coverage()[1] is None
