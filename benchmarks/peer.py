"""The same work on the same nodes, by us and by Cloud Custodian in turn. Each ratio is Custodian divided by us."""

import json
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import closing
from statistics import median
from typing import Any

from benchmarks import estate
from benchmarks.instance import Instance, Invocation, totals
from benchmarks.launch import ARRIVALS
from benchmarks.stack import Stack, running, sqs_batch
from hpc_warden_standin import Node, Site, events
from hpc_warden_standin.builders.parallelcluster import ParallelCluster
from hpc_warden_standin.place import tag_list

_COLD_STARTS = 21


def _side(invocations: Sequence[Invocation]) -> dict[str, Any]:
    operations = Counter(f"{call.service}:{call.operation}" for each in invocations for call in each.calls)
    return totals(invocations) | {"operations": dict(operations.most_common())}


def _ratio(sides: dict[str, Any], figure: str) -> float:
    return round(float(sides["custodian"][figure] / sides["ours"][figure]), 2)


def _custodian_tags(site: Site, peer: Instance, nodes: Sequence[Node]) -> list[Invocation]:
    """Checks our work on these nodes, takes it back, and has Custodian do it."""
    estate.require_tagged(site, nodes)
    estate.untag(site, nodes)
    invocations = [peer.invoke(events.instance_state(node)) for node in nodes]
    estate.require_tagged(site, nodes, ["id"])
    return invocations


def _launches(arrival: str) -> dict[str, Any]:
    """Custodian gets one instance that stays warm, although Lambda would start many."""
    with running() as stack, closing(Instance.custodian(stack.aws, "launch")) as peer:
        nodes = estate.parallelcluster(stack.site, "burst").launch(estate.BURST)
        theirs = []
        for batch, _ in stack.flood("Tagger", list(map(events.instance_state, nodes)), ARRIVALS[arrival]):
            theirs += _custodian_tags(stack.site, peer, [nodes[n] for n in batch])
        return {"ours": _side(stack.invocations["Tagger"]), "custodian": _side(theirs)}


def burst() -> dict[str, Any]:
    quick, slow = _launches("over a minute"), _launches("at EC2's default pace")
    return {
        "burst_calls": _ratio(quick, "calls"),
        "burst_cpu": _ratio(quick, "cpu_seconds"),
        "burst": quick,
        "trickle_calls": _ratio(slow, "calls"),
        "trickle": slow,
    }


def _one_node(stack: Stack, cluster: ParallelCluster, peer: Instance) -> tuple[Invocation, Invocation]:
    nodes = cluster.launch(1)
    ours = stack.invoke("Tagger", sqs_batch([json.dumps(events.instance_state(nodes[0]))]))
    stack.run()
    return ours, _custodian_tags(stack.site, peer, nodes)[0]


def _medians(pairs: list[tuple[Invocation, Invocation]]) -> dict[str, Any]:
    return {
        name: {
            "calls": max(len(invocation.calls) for invocation in side),
            "cpu_seconds": round(median(invocation.cpu for invocation in side), 4),
            "peak_mib": round(median(invocation.peak_mib for invocation in side), 1),
        }
        for name, side in zip(("ours", "custodian"), zip(*pairs, strict=True), strict=True)
    }


def cold_start() -> dict[str, Any]:
    """One node on a new instance, a second straight after it, and a third once our cache of its parents has lapsed."""
    cold, warm, later, compiled = [], [], [], []
    with running() as stack:
        cluster = estate.parallelcluster(stack.site, "cold")
        for _ in range(_COLD_STARTS):
            stack.cool()
            with closing(Instance.custodian(stack.aws, "launch")) as peer:
                cold.append(_one_node(stack, cluster, peer))
                warm.append(_one_node(stack, cluster, peer))
                stack.run(time.time() + 120)
                later.append(_one_node(stack, cluster, peer))
            stack.cool()
            with closing(Instance.custodian(stack.aws, "launch-compiled")) as peer:
                compiled.append(_one_node(stack, cluster, peer))
    ratios = sorted(round(theirs.cpu / ours.cpu, 2) for ours, theirs in cold)
    return {
        "cold_start_cpu": median(ratios),
        "cold_start": _medians(cold) | {"pairs": len(ratios), "lowest": ratios[0], "highest": ratios[-1]},
        "cold_start_cpu_both_compiled": median(round(theirs.cpu / ours.cpu, 2) for ours, theirs in compiled),
        "warm_node": _medians(warm),
        "warm_node_later": _medians(later),
    }


def _list_volumes(site: Site) -> None:
    """Only Custodian asks for this, so the stand-in lacks it. One page holds them all, which is the fewest calls."""

    def volume(node: Node) -> dict[str, Any]:
        attachment = {"VolumeId": node.volume, "InstanceId": node.id, "Device": "/dev/xvda", "State": "attached"}
        tags = tag_list(site.tags(node.volume))
        return {"VolumeId": node.volume, "State": "in-use", "Attachments": [attachment], "Tags": tags}

    ec2: Any = site.services.ec2
    ec2.describe_volumes = lambda _params: {"Volumes": list(map(volume, ec2.nodes.values()))}


def sweep() -> dict[str, Any]:
    """Ours is a new stack's first minute: the sweep, discovery, the cluster's whole pass and the notifier."""
    with running() as stack:
        cluster = estate.parallelcluster(stack.site, "swept")
        cluster.launch(estate.BURST - len(cluster.nodes), age=3600)
        stack.schedule(1)
        stack.run()
        estate.require_tagged(stack.site, cluster.nodes)
        estate.untag(stack.site, cluster.nodes)
        _list_volumes(stack.site)
        theirs = []
        for policy in ("sweep-nodes", "sweep-volumes"):
            with closing(Instance.custodian(stack.aws, policy)) as peer:
                theirs.append(peer.invoke({}))
        estate.require_tagged(stack.site, cluster.nodes, ["id", "volume"])
        ours = [invocation for function in stack.invocations.values() for invocation in function]
        sides = {"ours": _side(ours), "custodian": _side(theirs)}
    return {"sweep_calls": _ratio(sides, "calls"), "sweep": sides}
