"""A part of the estate that could not be read, in words."""

from hpc_warden.model.findings import Unread


def place_of(gap: Unread) -> str:
    return " ".join(filter(None, (gap.account, gap.region, gap.platform, gap.cluster, gap.section)))


def describe(gap: Unread) -> str:
    return f"{place_of(gap)}: {gap.reason}"
