"""The sizes of EC2's instance types."""

import time
from collections.abc import Iterable
from fnmatch import fnmatchcase
from weakref import WeakKeyDictionary

from msgspec import Struct, field

from hpc_warden.aws.calls import Aws
from hpc_warden.aws.ec2 import FILTER_VALUES
from hpc_warden.aws.operations import Listing, Pascal, chunks, ec2_filter


class _Cpus(Pascal):
    default_v_cpus: int


class _Memory(Pascal):
    size_in_mi_b: int


class _Gpu(Pascal):
    count: int = 0
    logical_gpu_count: int = 0


class _Gpus(Pascal):
    gpus: tuple[_Gpu, ...] = ()


class _Processor(Pascal):
    supported_architectures: tuple[str, ...] = ()


class _InstanceType(Pascal):
    instance_type: str
    v_cpu_info: _Cpus
    memory_info: _Memory
    gpu_info: _Gpus = field(default_factory=_Gpus)
    processor_info: _Processor = field(default_factory=_Processor)


_DESCRIBE_TYPES = Listing("ec2", "DescribeInstanceTypes", "InstanceTypes", _InstanceType)


class Size(Struct, frozen=True):
    vcpus: float = 0
    memory: float = 0
    """In MiB."""
    gpus: float = 0


class InstanceType(Struct, frozen=True):
    name: str
    size: Size
    architecture: str


_Types = dict[str, tuple[InstanceType, ...]]

# By client, and so for one region, with the hour in which they were read. AWS adds sizes now and then.
_known: WeakKeyDictionary[object, tuple[float, _Types]] = WeakKeyDictionary()


def _known_this_hour(aws: Aws) -> _Types:
    hour = time.time() // 3600
    with aws.lend("ec2", aws.deadline) as client:
        if _known.get(client, (None,))[0] != hour:
            _known[client] = hour, {}
        return _known[client][1]


def matching(aws: Aws, patterns: Iterable[str]) -> dict[str, tuple[InstanceType, ...]]:
    """The region's types for each name or glob, such as `c7i.*`. Only new patterns cost a call."""
    wanted = set(patterns)
    if not wanted:
        return {}
    known = _known_this_hour(aws)
    for some in chunks(sorted(wanted - known.keys()), FILTER_VALUES):
        # A filter, because naming a type that the region lacks fails the whole call.
        records = aws.pages(_DESCRIBE_TYPES, Filters=[ec2_filter("instance-type", some)], MaxResults=100)
        found = sorted(map(_instance_type, records), key=lambda each: each.name)
        known |= {pattern: tuple(each for each in found if fnmatchcase(each.name, pattern)) for pattern in some}
    return {pattern: known[pattern] for pattern in wanted}


def _instance_type(record: _InstanceType) -> InstanceType:
    # A fraction of a GPU has a count of 0, and is one device to a container.
    gpus = sum(max(gpu.count, gpu.logical_gpu_count) for gpu in record.gpu_info.gpus)
    size = Size(record.v_cpu_info.default_v_cpus, record.memory_info.size_in_mi_b, gpus)
    is_arm = "arm64" in record.processor_info.supported_architectures
    return InstanceType(record.instance_type, size, "arm64" if is_arm else "x86_64")
