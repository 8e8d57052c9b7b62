"""What each platform's evidence shows that a cluster pays for."""

import base64
import gzip
import time
from email.mime.multipart import MIMEMultipart
from email.mime.text import MIMEText
from types import SimpleNamespace

import boto3
import pytest

import hpc_warden_standin as standin
from hpc_warden.aws.access import Access
from hpc_warden.engine.mounts import shows_its_assets
from hpc_warden.engine.survey import glance, survey
from hpc_warden.engine.warden import Warden
from hpc_warden.model import Target
from hpc_warden.model.facts import ASSETS, MEMBERS, UNEXAMINED
from hpc_warden.model.memory import Memory
from hpc_warden.model.spend import Usage
from hpc_warden.reading import Depth
from tests.conftest import policy

SCRIPTED = "file systems that an AMI or a script mounts"
TAGS = "tags: {CostCenter: }"
GONE = "fs-0123456789abcdef0"


@pytest.fixture
def look(aws):
    """The facts of the site's one cluster."""

    def read(text="", *, brief=False, cursors=None, depth=None):
        access = Access(boto3.Session(), standin.ACCOUNT, standin.REGION, "aws", lambda *_: None)
        warden = Warden(
            policy=policy(text), access=access, store=None, duties=(), unattended=False, depth=depth or Depth()
        )
        [target] = survey(warden, Target.of_account(standin.ACCOUNT), time.time()).value(MEMBERS)
        aws.calls.clear()
        snapshot = (
            glance(warden, target, time.time())
            if brief
            else survey(warden, target, time.time(), Memory(cursors=cursors or {}))
        )
        assets = {asset.id: asset for asset in snapshot.value(ASSETS)}
        return SimpleNamespace(
            snapshot=snapshot,
            assets=assets,
            own={id_: asset.is_own for id_, asset in assets.items()},
            unexamined=snapshot.value(UNEXAMINED),
            whole=not snapshot.lacks(ASSETS, UNEXAMINED),
        )

    return read


@pytest.mark.parametrize("brief", [False, True])
def test_a_parallelcluster_owns_what_its_stack_made_and_nothing_else(site, look, brief):
    storage, cluster = site.storage, site.parallelcluster("research", login_nodes=1)
    made = [*(storage.managed(cluster, kind) for kind in ("FsxLustre", "Efs", "Ebs")), *storage.raid(cluster)]
    made += [storage.elastic_ip(cluster), storage.load_balancer(cluster).split("/")[-2]]
    (ontap, ontap_system), (zfs, zfs_system) = storage.fsx_volume(), storage.fsx_volume("OPENZFS")
    external = [storage.lustre(), storage.efs(), storage.volume(), storage.file_cache(), ontap, zfs]
    for id_ in external:
        storage.mount(cluster, id_)
    storage.lustre()

    seen = look(brief=brief)

    assert seen.own == dict.fromkeys(made, True) | dict.fromkeys([*external, ontap_system, zfs_system], False)
    assert (seen.whole, seen.unexamined) == (True, ())
    assert seen.assets[made[0]].usage == (Usage("lustre", "PERSISTENT_2 SSD 125", 1200),)
    assert [seen.assets[id_].usage for id_ in made[-2:]] == [(Usage("address"),), (Usage("load-balancer"),)]
    assert seen.assets[ontap].usage == ()


def test_a_stack_without_outputs_yet_still_shows_its_storage(site, look):
    cluster, external = site.parallelcluster("research"), site.storage.efs()
    made = site.storage.managed(cluster)
    site.storage.mount(cluster, external)
    cluster.stack.outputs.clear()
    cluster.set_status("CREATE_IN_PROGRESS")

    assert look().own == {made: True, external: False}


def test_storage_that_a_stack_has_let_go_is_no_longer_its_own(site, look):
    cluster = site.parallelcluster("research")
    retained = site.storage.managed(cluster, retain=True)
    [logical_id] = [name for name in cluster.stack.resources if name.startswith("FSX")]
    cluster.stack.resource(logical_id, "AWS::FSx::FileSystem", retained, "DELETE_SKIPPED")

    assert look().own == {retained: False}


def test_a_parallelclusters_scripts_are_hints_and_leave_a_doubt(site, look):
    cluster, mounted = site.parallelcluster("research"), site.storage.efs()
    script = {"Script": "s3://ours/mount.sh", "Args": [mounted, "hunter2"]}
    cluster.config["HeadNode"]["CustomActions"] = {"OnNodeConfigured": {"Sequence": [script]}}
    cluster.update_config(cluster.config)

    seen = look()

    assert (seen.own, seen.unexamined) == ({mounted: False}, (SCRIPTED,))
    assert "hunter2" not in repr(seen.snapshot.facts)


@pytest.mark.parametrize("brief", [False, True])
def test_pcs_names_storage_in_lifecycle_actions_and_user_data(site, look, brief):
    storage, cluster = site.storage, site.pcs("research")
    ids = [storage.lustre(), storage.efs(), storage.lustre(), storage.efs()]
    for id_ in ids[:2]:
        storage.mount(cluster.group(f"g{ids.index(id_)}"), id_)
    managed = cluster.group("managed", managed=True)
    for id_ in ids[2:]:
        storage.mount_by_action(managed, id_)

    seen = look(brief=brief)

    assert (seen.own, seen.unexamined, seen.whole) == (dict.fromkeys(ids, False), (SCRIPTED,), True)


def in_an_archive(script):
    archive = MIMEMultipart()
    archive.attach(MIMEText(script.decode(), "x-shellscript", "utf-8"))
    return archive.as_bytes()


@pytest.mark.parametrize("pack", [bytes, gzip.compress, in_an_archive])
def test_of_user_data_and_arguments_only_the_ids_are_kept(site, look, pack):
    group, mounted, disused = site.pcs("research").group("cpu"), site.storage.efs(), site.storage.efs()
    script = f"#!/bin/bash\nexport PASSWORD=hunter2\n# mount {disused}:/ /old\nmount -t efs {mounted}:/ /home\n"
    group.template["UserData"] = encoded = base64.b64encode(pack(script.encode())).decode()
    site.storage.mount_by_action(group, mounted)
    group.record["nodeLifecycleActions"]["stages"]["nodeBootstrapped"][0]["arguments"] += ["--password", "hunter2"]

    seen = look()

    assert seen.own == {mounted: False}
    assert [text for text in ("hunter2", encoded[:24]) if text in repr(seen.snapshot.facts)] == []


@pytest.mark.parametrize("data", ["not base64!", base64.b64encode(b"\x1f\x8bbroken").decode(), "/w=="])
def test_user_data_that_cannot_be_decoded_costs_nothing_else(site, look, data):
    site.pcs("research").group("cpu").template["UserData"] = data

    seen = look()

    assert (seen.snapshot.unread, seen.own, seen.unexamined) == ({}, {}, (SCRIPTED,))


def test_a_file_system_that_is_not_here_is_named_as_not_examined(site, look):
    site.storage.mount(site.pcs("research").group("cpu"), GONE)

    assert look().unexamined == (f"{GONE}, which is not in this account and region", SCRIPTED)


def test_hyperpod_names_storage_in_its_groups(site, look):
    pod, mounted = site.hyperpod("train", eks=True), site.storage.lustre()
    site.storage.mount(pod, mounted)
    pod.group("secret", restricted=True)

    seen = look()

    assert seen.own == {mounted: False}
    kept = "the Lustre file system that HyperPod keeps for secret"
    assert seen.unexamined == (kept, SCRIPTED, "storage that Kubernetes mounts")


@pytest.mark.parametrize("depth", [Depth(), Depth(brief=True, until=shows_its_assets)])
def test_batch_names_storage_in_definitions_and_templates(site, look, depth):
    storage, batch = site.storage, site.batch
    single, ranged, in_a_task, scratch = storage.efs(), storage.efs(), storage.efs(), storage.lustre()
    storage.mount_in_jobs(batch.definition("one"), single)
    storage.mount_in_jobs(batch.definition("many", nodes=2), ranged)
    volumes = [{"efsVolumeConfiguration": {"fileSystemId": in_a_task}}]
    volumes.append({"s3filesVolumeConfiguration": {"fileSystemArn": "arn:aws:s3files:::file-system/x"}})
    batch.definition("task")["ecsProperties"] = {"taskProperties": [{"containers": [], "volumes": volumes}]}
    storage.mount(batch.environment("cpu"), scratch)

    seen = look(depth=depth)

    assert (seen.own, seen.whole) == (dict.fromkeys([single, ranged, in_a_task, scratch], False), True)
    assert seen.unexamined == ("the S3 file systems that jobs mount", SCRIPTED)


def test_a_glance_at_batch_reads_no_definitions_and_sees_the_storage_that_may_be_tagged(aws, site, look):
    own = site.storage.efs()
    site.storage.mount_in_jobs(site.batch.definition("solve"), own)
    site.batch.environment("cpu")

    seen = look(f"clusters: [{{match: {{name: batch}}, storage: [{own}]}}]", brief=True)

    assert "DescribeJobDefinitions" not in [call.operation for call in aws.calls]
    assert (seen.own, seen.whole) == ({own: True}, True)


def test_batch_keeps_its_storage_between_hourly_reads_of_many_definitions(aws, site, look):
    mounted = site.storage.efs()
    for _ in range(501):
        site.storage.mount_in_jobs(site.batch.definition("solve"), mounted)

    later = look(cursors=look().snapshot.cursors)

    assert "DescribeJobDefinitions" not in [call.operation for call in aws.calls]
    assert (later.own, later.whole) == ({mounted: False}, True)


CLUSTERS = {
    "pcs": lambda site: site.pcs("research").group("cpu"),
    "parallelcluster": lambda site: site.parallelcluster("research"),
    "hyperpod": lambda site: site.hyperpod("research"),
    "batch": lambda site: site.batch.environment("cpu"),
}


@pytest.mark.parametrize("platform", CLUSTERS)
def test_what_the_policy_lists_is_the_clusters_own(site, look, platform):
    CLUSTERS[platform](site)
    storage = site.storage
    listed = [storage.lustre(), storage.efs(), storage.volume(), storage.file_cache(), site.reservation()]
    volume, its_system = storage.fsx_volume()
    name = "batch" if platform == "batch" else "research"

    seen = look(f"clusters: [{{match: {{name: {name}}}, storage: [{', '.join([*listed, volume])}]}}]")

    assert seen.own == dict.fromkeys([*listed, volume], True) | {its_system: False}


@pytest.mark.parametrize("platform", CLUSTERS)
def test_a_cluster_that_names_no_storage_costs_no_call(aws, site, look, platform):
    CLUSTERS[platform](site)

    assert look().whole
    new = ("DescribeFileSystems", "DescribeVolumes", "ListStackResources", "DescribeAddresses")
    assert [
        c.operation for c in aws.calls if c.operation in new or (c.service, c.operation[:4]) == ("logs", "List")
    ] == []


def test_a_denied_service_matters_only_for_an_id_that_the_other_lacks(aws, site, look):
    group, scratch, home = site.pcs("research").group("cpu"), site.storage.lustre(), site.storage.efs()
    aws.fail("efs", "*", "AccessDeniedException")
    site.storage.mount(group, scratch)
    assert look().whole

    site.storage.mount(group, home)
    seen = look()

    assert (seen.own, seen.whole, list(seen.snapshot.unread)) == ({scratch: False}, False, ["storage"])
    assert seen.unexamined[0] == f"{home}, which could not be looked up"


def test_reservations_and_log_groups_are_read_for_their_tags_alone(site, look):
    cluster, block, theirs = site.pcs("research"), site.capacity_block(), site.capacity_block()
    site.services.ec2.records[theirs]["OwnerId"] = "999988887777"
    for number, id_ in enumerate([block, theirs, site.capacity_block("expired"), "cr-0123456789abcdef0"]):
        cluster.group(f"gpu{number}", capacity_block=id_)
    cluster.deliver_logs(log_group="/pcs/scaling")

    assert look().own == {}
    assert {id_: (each.is_own, each.usage) for id_, each in look(TAGS).assets.items()} == {
        block: (False, ()),
        "/pcs/scaling": (False, ()),
    }
