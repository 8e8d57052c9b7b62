"""Elastic IP addresses, which stacks and configs name by the address itself."""

from collections.abc import Sequence

from hpc_warden.aws import addresses
from hpc_warden.aws.calls import Aws
from hpc_warden.kinds.assets import Ec2AssetKind
from hpc_warden.model.spend import Asset


class Address(Ec2AssetKind):
    name, noun = "address", addresses.NOUN
    resource_type = "elastic-ip"

    def look_up(self, aws: Aws, names: Sequence[str]) -> dict[str, Asset]:
        return addresses.by_ip(aws, names)


KIND = Address()
