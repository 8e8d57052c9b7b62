"""Reads a PCS cluster's Slurm through slurmrestd, for the probe and for `scan --slurm`."""

import base64
import ipaddress
import time
from collections import defaultdict

import jwt
import msgspec
from msgspec import field, structs

from hpc_warden.aws.calls import Aws
from hpc_warden.aws.errors import Unreadable
from hpc_warden.aws.operations import Camel, Operation, Pascal
from hpc_warden.platforms.slurm import jobs as slurm_jobs
from hpc_warden.platforms.slurm import records
from hpc_warden.platforms.slurm.rest import VERSIONS, Slurmrestd
from hpc_warden.platforms.slurm.view import DrainedPart, NodeStatus, Partition, SlurmView
from hpc_warden.text import quoted

TOKEN_SECONDS = 120
_USER, _UID = "nobody", 65534
_LONGEST_REASON = 200
_MOST_PARTS = 16


class _Endpoint(Camel):
    type: str
    port: str
    private_ip_address: str = ""
    ipv6_address: str = ""


class _Key(Camel):
    secret_arn: str
    secret_version: str


class _JwtAuth(Camel):
    jwt_key: _Key | None = None


class _Configuration(Camel):
    jwt_auth: _JwtAuth = field(default_factory=_JwtAuth)


class _Cluster(Camel):
    endpoints: tuple[_Endpoint, ...] = ()
    slurm_configuration: _Configuration = field(default_factory=_Configuration)


class _ClusterReply(Camel):
    cluster: _Cluster


class _Secret(Pascal):
    secret_string: str


_GET_CLUSTER = Operation("pcs", "GetCluster", _ClusterReply)
_GET_SECRET = Operation("secretsmanager", "GetSecretValue", _Secret)


def read(aws: Aws, cluster_id: str) -> SlurmView:
    """The address and the key both come from PCS, so no caller can have a token sent elsewhere."""
    cluster = aws.call(_GET_CLUSTER, clusterIdentifier=cluster_id).cluster
    endpoint = next((found for found in cluster.endpoints if found.type == "SLURMRESTD"), None)
    key = cluster.slurm_configuration.jwt_auth.jwt_key
    if endpoint is None or key is None:
        raise Unreadable("the cluster has no slurmrestd endpoint; turn its REST API on")
    address = ipaddress.ip_address(endpoint.private_ip_address or endpoint.ipv6_address)
    return _view(Slurmrestd(str(address), int(endpoint.port), _tokens(aws, key)))


def _tokens(aws: Aws, key: _Key) -> dict[str, str]:
    secret = aws.call(_GET_SECRET, SecretId=key.secret_arn, VersionId=key.secret_version)
    try:
        raw = base64.b64decode(secret.secret_string.strip(), validate=True)
        return {version: jwt.encode(_claims(version), raw, "HS256") for version in VERSIONS}
    except (ValueError, jwt.PyJWTError):
        raise Unreadable("the cluster's JWT secret is not an HS256 key in base64") from None


def _claims(version: str) -> dict[str, object]:
    now = int(time.time())
    identity = {"gecos": "hpc-warden", "dir": "/nonexistent", "shell": "/sbin/nologin", "gids": [_UID]}
    # PCS wants the name in one place only. A server with nothing newer than v0.0.42 is Slurm 24.11, which needs `sun`.
    user = {"sun": _USER, "id": identity} if version == "v0.0.42" else {"id": identity | {"name": _USER}}
    return {"iat": now, "exp": now + TOKEN_SECONDS, "uid": _UID, "gid": _UID, **user}


def _view(slurm: Slurmrestd) -> SlurmView:
    alike: dict[NodeStatus, list[str]] = defaultdict(list)
    # Any flag would replace the defaults here, while partitions need one to include those that are hidden.
    nodes = slurm.negotiate("nodes/", records.Nodes).nodes
    for node in nodes:
        alike[_status(node)].append(quoted(node.name, 100))
    partitions = slurm.get("partitions/?flags=ALL", records.Partitions).partitions
    try:
        view = SlurmView(
            version=slurm.version,
            nodes=tuple((status, tuple(names)) for status, names in alike.items()),
            partitions=tuple(map(_partition, partitions)),
            last_busy=_last_busy(nodes, time.time()),
        )
    except ValueError as error:
        raise Unreadable(f"in Slurm's partitions, {error}") from None
    try:
        jobs, sample = slurm_jobs.read(slurm)
        failures = tuple(slurm_jobs.failures(jobs, time.time()))
        unsettled, endless = tuple(slurm_jobs.unsettled(jobs, sample)), tuple(slurm_jobs.endless(jobs, time.time()))
        return structs.replace(view, jobs=unsettled, endless=endless, failures=failures, sample=sample)
    except (Unreadable, ValueError) as error:
        return structs.replace(view, jobs_unread=str(error))


def _last_busy(nodes: list[records.Node], now: float) -> dict[str, float]:
    """PCS names a node after its group. A group is left out if one of its nodes does not say."""
    times: dict[str, list[float]] = defaultdict(list)
    for node in nodes:
        if "POWERED_DOWN" not in node.state:
            is_busy = not node.state.isdisjoint(("ALLOCATED", "MIXED", "COMPLETING"))
            times[quoted(node.name.rpartition("-")[0], 100)].append(now if is_busy else node.last_busy.number)
    return {group: max(found) for group, found in times.items() if all(found)}


def _partition(raw: records.Partition) -> Partition:
    state = quoted("+".join(raw.partition.state), 100)
    return Partition(name=quoted(raw.name, 100), state=state, nodes=raw.nodes.configured)


def _status(node: records.Node) -> NodeStatus:
    try:
        health = msgspec.json.decode(node.comment or "{}", type=records.Health)
    except (msgspec.DecodeError, RecursionError):
        # Anyone may keep notes in a comment.
        health = records.Health()
    codes = sorted({quoted(code, 50) for monitor in health.monitors for code in monitor.codes})
    return NodeStatus(
        state=node.state,
        reason=quoted(node.reason, _LONGEST_REASON),
        drained=tuple(map(_drained, node.drained_tres[:_MOST_PARTS])),
        health=quoted(health.health, 50),
        codes=tuple(codes[:_MOST_PARTS]),
    )


def _drained(tres: records.DrainedTres) -> DrainedPart:
    unit = " MiB" if tres.tres_name == "mem" else ""
    amount = f"{tres.count.number}{unit}" if tres.count.number else ""
    which = f"index {tres.index}" if tres.index else amount
    return DrainedPart(
        kind=quoted(tres.tres_name, 50), which=quoted(which, 50), reason=quoted(tres.reason, _LONGEST_REASON)
    )
