"""Elastic IPs."""

from collections.abc import Sequence

from hpc_warden.aws.calls import Aws
from hpc_warden.aws.operations import Operation, Pascal, Tag, ec2_filter, tags_of
from hpc_warden.model.spend import Asset, Usage

NOUN = "Elastic IP"


class _Address(Pascal):
    allocation_id: str = ""
    association_id: str = ""
    public_ip: str = ""
    public_ipv4_pool: str = "amazon"
    tags: tuple[Tag, ...] = ()


class _Addresses(Pascal):
    addresses: tuple[_Address, ...] = ()


_DESCRIBE_ADDRESSES = Operation("ec2", "DescribeAddresses", _Addresses)


def addresses(aws: Aws) -> list[tuple[Asset, bool]]:
    """Each in the region, with whether it is attached to anything."""
    found = aws.call(_DESCRIBE_ADDRESSES).addresses
    return [(_asset(aws, each), bool(each.association_id)) for each in found if each.allocation_id]


def by_ip(aws: Aws, ips: Sequence[str]) -> dict[str, Asset]:
    found = aws.call(_DESCRIBE_ADDRESSES, Filters=[ec2_filter("public-ip", ips)]).addresses
    return {each.public_ip: _asset(aws, each) for each in found}


def _asset(aws: Aws, address: _Address) -> Asset:
    # A pool's addresses are free if the customer brought them, and nothing here says whether they did.
    has_list_price = address.public_ipv4_pool == "amazon"
    return Asset(
        id=address.allocation_id,
        arn=aws.ec2_arn("elastic-ip", address.allocation_id),
        noun=NOUN,
        tags=tags_of(address.tags),
        usage=(Usage("address") if has_list_price else Usage.unpriced("from a pool"),),
    )
