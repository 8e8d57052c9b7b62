"""Every row of one kind in a store, for tests and benchmarks."""

from hpc_warden.store import contents
from hpc_warden.store.layout import FINDINGS, HOLDS, OVERVIEWS


def stored_findings(store):
    return contents.read(store, FINDINGS).records


def stored_overviews(store):
    return contents.read(store, OVERVIEWS).overviews


def stored_holds(store):
    return list(contents.read(store, HOLDS).holds)
