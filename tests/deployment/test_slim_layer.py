"""The layer's cut-down botocore reads the same as the whole one."""

import math
import shutil
import time
from pathlib import Path

import boto3
import botocore.session
import pytest

import hpc_warden_standin as standin
from hpc_warden.aws.access import Access
from hpc_warden.engine.survey import survey
from hpc_warden.engine.warden import Warden
from hpc_warden.model import Target
from hpc_warden.model.facts import MEMBERS, NODES
from hpc_warden.platforms.batch.queue_jobs import QUEUE_JOBS
from hpc_warden_cli.demo import estate
from slim_layer import declarations, prune_botocore
from tests.conftest import policy


@pytest.fixture(scope="module")
def pruned(tmp_path_factory):
    whole, data = Path(botocore.__file__).with_name("data"), tmp_path_factory.mktemp("data")
    for service in {declaration.service for declaration in declarations()}:
        shutil.copytree(whole / service, data / service)
    for endpoints in whole.glob("endpoints.json*"):
        shutil.copy(endpoints, data)
    prune_botocore(data)
    return data


def access(data=None):
    session = botocore.session.Session()
    session.set_config_variable("data_path", data and str(data))
    return Access(boto3.Session(botocore_session=session), standin.ACCOUNT, standin.REGION, "aws", lambda *_: None)


def snapshots(through, now):
    warden = Warden(policy=policy("tags: {Owner: }"), access=through, store=None, duties=(), unattended=False)
    account = survey(warden, Target.of_account(standin.ACCOUNT), now)
    return [survey(warden, target, now) for target in account.value(MEMBERS)]


def contents(snapshot):
    """A Batch queue's jobs are behind a reader, so they are asked for."""
    jobs = [(queue.record, queue.having("RUNNABLE", 100)) for queue in snapshot.value(QUEUE_JOBS)]
    return vars(snapshot) | {"facts": snapshot.facts | {QUEUE_JOBS: (snapshot.state(QUEUE_JOBS), jobs)}}


def test_every_snapshot_is_the_same_with_the_pruned_models(aws, site, pruned):
    estate.build(site)
    cluster = site.pcs("varied")
    cluster.group("block", capacity_block=site.capacity_block(), image_in_template=True)
    group = cluster.group("old", image=site.image(deprecated_in=-60, tags={"Built": "here"}))
    group.launch(12, metadata_tags=True, volume_tags={"Owner": "lab"})[0].terminate("Server.InternalError")
    aws.switches.largest_page = 5
    now = time.time()
    whole = snapshots(access(), now)
    assert sum(len(snapshot.value(NODES)) for snapshot in whole) > 12
    assert not any(snapshot.unread for snapshot in whole)
    assert list(map(contents, snapshots(access(pruned), now))) == list(map(contents, whole))


def test_an_instance_lacks_the_members_that_nothing_reads(site, pruned):
    site.launch(1)
    with access(pruned).own.lend("ec2", math.inf) as client:
        (reservation,) = client.describe_instances()["Reservations"]
    assert "InstanceId" in reservation["Instances"][0]
    assert "CpuOptions" not in reservation["Instances"][0]
