"""What a ParallelCluster pays for beside its nodes. Only its stack's resources show which of that it made."""

from collections.abc import Iterator

from hpc_warden.aws import stacks
from hpc_warden.aws.calls import Aws
from hpc_warden.aws.stacks import Stack
from hpc_warden.kinds import address, efs, fsx, load_balancer, log_group, shared_volume
from hpc_warden.kinds.assets import AssetKind
from hpc_warden.platforms.assets import SCRIPT_MOUNTS, Clue, Mention, Unexamined
from hpc_warden.platforms.parallelcluster.facts import CONFIG
from hpc_warden.platforms.parallelcluster.stack import output_ids
from hpc_warden.reading import Reading

_BY_OUTPUT = {"FSXIds": fsx.KIND, "EFSIds": efs.KIND, "EBSIds": shared_volume.KIND, "RAIDIds": shared_volume.KIND}
_BY_TYPE: dict[str, AssetKind] = {
    "AWS::FSx::FileSystem": fsx.KIND,
    "AWS::EFS::FileSystem": efs.KIND,
    "AWS::EC2::Volume": shared_volume.KIND,
    "AWS::EC2::EIP": address.KIND,
    "AWS::ElasticLoadBalancingV2::LoadBalancer": load_balancer.KIND,
}


def evidence(reading: Reading, stack: Stack) -> Iterator[Clue]:
    config = reading.use(CONFIG)
    storage = config.storage
    # The outputs mix both sorts, and are absent until the stack is complete.
    mounted = {id_: kind for output, kind in _BY_OUTPUT.items() for id_ in output_ids(stack, output)}
    if storage.makes_some or mounted.keys() - set(storage.external):
        yield from reading.attempt(_made_by, reading.aws, stack.stack_id) or ()
    yield from (Mention(id_, mounted.get(id_)) for id_ in (*mounted, *storage.external, *storage.scripted))
    if storage.address:
        yield Mention(storage.address, address.KIND)
    yield from (Mention(each.id) for each in config.needs if each.kind in ("capacity reservation", "Capacity Block"))
    if name := stack.parameter_values.get("ClusterCWLogGroup"):
        yield Mention(name, log_group.KIND, made=True)
    if storage.has_scripts or any([config.image, config.head_image, *config.images.values()]):
        yield SCRIPT_MOUNTS


def no_evidence(reading: Reading) -> list[Clue]:
    return [Unexamined("the storage of a 2.x cluster, or of one that has been torn down")]


def _made_by(aws: Aws, stack_id: str) -> list[Mention]:
    made = []
    for each in stacks.resources(aws, stack_id):
        if kind := _BY_TYPE.get(each.resource_type):
            made.append(Mention(each.physical_resource_id, kind, made=True))
        elif each.is_a_stack and each.logical_resource_id.startswith("LoginNodes"):
            made += _made_by(aws, each.physical_resource_id)
    return made
