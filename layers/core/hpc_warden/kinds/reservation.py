"""Capacity reservations and Capacity Blocks. Their slots are priced as nodes or as waste, so they have no usage."""

from collections.abc import Sequence

from hpc_warden.aws import reservations
from hpc_warden.aws.calls import Aws
from hpc_warden.aws.operations import tags_of
from hpc_warden.kinds.assets import Ec2AssetKind
from hpc_warden.model.spend import Asset

_OVER = ("expired", "cancelled", "failed", "payment-failed", "unsupported")


class Reservation(Ec2AssetKind):
    name, noun = "reservation", "capacity reservation"
    resource_type, prefixes, is_for_tags_only = "capacity-reservation", ("cr-",), True

    def look_up(self, aws: Aws, names: Sequence[str]) -> dict[str, Asset]:
        found = {}
        for each in reservations.by_id(aws, names):
            # One that another account shares is on that account's bill, under that account's tags.
            if each.state not in _OVER and each.owner_id in ("", aws.account):
                id_ = each.capacity_reservation_id
                arn = aws.ec2_arn(self.resource_type, id_)
                found[id_] = Asset(id=id_, arn=arn, noun=self.noun, tags=tags_of(each.tags))
        return found


KIND = Reservation()
