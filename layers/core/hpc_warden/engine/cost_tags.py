"""Asks billing about the required keys, daily. Most hubs may not ask, so no failure here is a gap."""

from botocore.exceptions import ClientError

from hpc_warden.aws import billing
from hpc_warden.aws.errors import READ_ERRORS, code_of
from hpc_warden.engine.warden import Warden
from hpc_warden.model import DAY, HOUR
from hpc_warden.model.facts import COST_TAGS
from hpc_warden.model.snapshot import FactState, Missing
from hpc_warden.model.tags import CostTags
from hpc_warden.reading import Reading
from hpc_warden.text import digest


def read(warden: Warden, reading: Reading) -> None:
    keys = sorted(warden.policy.required_tags)
    is_home = reading.target.account == warden.access.account
    if keys and is_home and warden.depth.billing and warden.access.partition in billing.REGIONS:
        reading.read(COST_TAGS, lambda r: _ask(warden, r, keys))


def _ask(warden: Warden, reading: Reading, keys: list[str]) -> CostTags:
    scope, region = digest(keys), billing.REGIONS[warden.access.partition]
    reading.wait_until_due(scope)
    try:
        aws = warden.access.acting("read", reading.target.account, region).until(reading.deadline)
        found = billing.statuses(aws, keys)
    except READ_ERRORS as error:
        # A member account, a missing permission and a Cost Explorer that is not enabled are all answered so.
        is_refused = isinstance(error, ClientError) and "AccessDenied" in code_of(error)
        reading.put_off(DAY if is_refused else HOUR, scope)
        raise Missing(FactState.NOT_APPLICABLE if is_refused else FactState.NOT_DUE) from None
    reading.put_off(DAY, scope)
    return CostTags(region, {key: found.get(key) for key in keys})
