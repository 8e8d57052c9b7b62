"""EC2's instance types, from the copy of DescribeInstanceTypes that moto ships."""

import gzip
import json
from functools import cache
from importlib.resources import files

from ..place import Json, pick

_MEMBERS = ("InstanceType", "VCpuInfo", "MemoryInfo", "GpuInfo", "ProcessorInfo", "NetworkInfo")


@cache
def instance_types() -> dict[str, Json]:
    """By name. The file is read as data, since importing moto's EC2 takes seconds."""
    records = json.loads(gzip.decompress(files("moto").joinpath("ec2/resources/instance_types.json.gz").read_bytes()))
    return {name: pick(record, *_MEMBERS) for name, record in records.items()}
