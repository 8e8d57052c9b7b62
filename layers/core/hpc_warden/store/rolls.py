"""Each cluster's AMIs, each AMI's trial and each hold, in one partition, so that one query shows the whole estate."""

from collections.abc import Callable
from typing import Any

import msgspec
from msgspec import Struct, structs

from hpc_warden.model import DAY, Target
from hpc_warden.model.changes import Hold
from hpc_warden.model.rolls import ClusterImages, Trial
from hpc_warden.store import JOURNAL_DAYS, Store
from hpc_warden.store.layout import ROLLS
from hpc_warden.store.rows import Key


class Stored(Struct):
    clusters: list[ClusterImages] = []
    trials: list[Trial] = []
    holds: list[Hold] = []


def everything(store: Store) -> Stored:
    stored = Stored()
    for row in store.rows.query(ROLLS):
        match row.key[1].partition("#")[0]:
            case "cluster":
                stored.clusters.append(msgspec.json.decode(row.body, type=ClusterImages))
            case "trial":
                stored.trials.append(msgspec.json.decode(row.body, type=Trial))
            case "hold":
                stored.holds.append(msgspec.json.decode(row.body, type=Hold))
    return stored


def of(store: Store, target: Target) -> ClusterImages | None:
    return store.read(_cluster_key(target), ClusterImages)


def revise(store: Store, target: Target, change: Callable[[ClusterImages | None], ClusterImages]) -> None:
    def if_different(stored: ClusterImages | None) -> ClusterImages | None:
        new = change(stored)
        return None if new == stored else new

    store.revise(_cluster_key(target), ClusterImages, if_different)


def forget(store: Store, target: Target, now: float) -> None:
    if (stored := of(store, target)) is None:
        return
    if stored.bad:
        store.revise(_cluster_key(target), ClusterImages, lambda _: stored.once_gone(), lambda _: _kept(now))
    else:
        store.rows.write(delete=[_cluster_key(target)])


def claim(store: Store, trial: Trial, stands: Callable[[Trial], bool]) -> Trial:
    """Returns the claim that now holds, which is another cluster's if that one `stands`."""
    holder = trial

    def take(stored: Trial | None) -> Trial | None:
        nonlocal holder
        holder = stored if stored and stored.target != trial.target and stands(stored) else trial
        return trial if holder is trial else None

    store.revise(_trial_key(trial), Trial, take, lambda _: _kept(trial.at))
    return holder


def withdraw(store: Store, trial: Trial) -> None:
    def if_ours(stored: Trial | None) -> Trial | None:
        return structs.replace(trial, withdrawn=True) if stored == trial else None

    store.revise(_trial_key(trial), Trial, if_ours, lambda _: _kept(trial.at))


def _cluster_key(target: Target) -> Key:
    return ROLLS, f"cluster#{target.key}"


def _trial_key(trial: Trial) -> Key:
    return ROLLS, f"trial#{trial.image}"


def _kept(since: float) -> dict[str, Any]:
    return {"expires": since + JOURNAL_DAYS * DAY}
