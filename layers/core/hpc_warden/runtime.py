"""A deployed function's surroundings: its settings, the shipped policy, its clients, logs and metrics."""

import os
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec
from aws_lambda_powertools import Logger, Metrics

from hpc_warden.aws.access import Access, new_session
from hpc_warden.engine.price_book import PriceBook
from hpc_warden.engine.warden import Warden, stack_option
from hpc_warden.engine.work import WorkQueue
from hpc_warden.model.changes import DUTIES
from hpc_warden.model.setup import Setup
from hpc_warden.policy import Policy
from hpc_warden.reading import Depth
from hpc_warden.store import Store
from hpc_warden.store.rows import Table

if TYPE_CHECKING:
    from hpc_warden.site.runner import SiteRules

logger = Logger()
metrics = Metrics(namespace="hpc-warden")
# Puts the function and its request on each log line. Events are never logged: they may hold secrets.
logged = logger.inject_lambda_context(log_event=False, clear_state=True)


class Settings(msgspec.Struct, frozen=True, rename=lambda name: f"WARDEN_{name.upper()}"):
    name: str
    account: str
    partition: str
    table: str
    work_queue: str = ""
    topic: str = ""
    chat_topic: str = ""
    route_topic: str = ""
    bucket: str = ""
    notifier: str = ""
    duties: str = ""
    interval_minutes: int = 5
    policy: str = str(Path(__file__).with_name("policy.json"))


class Runtime(msgspec.Struct, frozen=True):
    settings: Settings
    warden: Warden
    table: Table
    queue: WorkQueue
    last_done: dict[str, float] = {}
    """When this process last did each chore."""

    @property
    def setup(self) -> Setup:
        """The deployed version, policy and rules. Only the sweep and the report ask, so the others skip its import."""
        from hpc_warden.policy.fingerprint import fingerprint

        shipped = Path(self.settings.policy).with_name("site.json")
        setup = msgspec.json.decode(shipped.read_bytes(), type=Setup) if self.warden.site_rules else Setup()
        return msgspec.structs.replace(setup, policy=fingerprint(self.warden.policy))


def _site_rules(settings: Settings) -> "SiteRules | None":
    if not (folder := Path(settings.policy).with_name("site.rules")).is_dir():
        return None
    # Late, so that a stack without rules does not pay for it at each cold start.
    from hpc_warden.site.runner import SiteRules

    return SiteRules(folder)


@cache
def runtime() -> Runtime:
    """Made on first use, and kept for the life of the process."""
    settings = msgspec.convert(dict(os.environ), Settings, strict=False)
    access = Access(
        new_session(),
        settings.account,
        os.environ["AWS_REGION"],
        settings.partition,
        lambda _account, role: f"{settings.name}-{role}",
    )
    table = Table(access.own, settings.table)
    warden = Warden(
        policy=msgspec.json.decode(Path(settings.policy).read_bytes(), type=Policy),
        access=access,
        store=Store(table),
        duties=[duty for duty in DUTIES if duty in settings.duties],
        unattended=True,
        depth=Depth(timed=True, billing=True, probes_of=settings.name, waste=lambda _platform, _cluster: True),
        caller=f"arn:{settings.partition}:iam::{settings.account}:role/{settings.name}-reconciler",
        store_options=f"{stack_option(settings.name)} --region {access.region}",
        notified=True,
        prices=PriceBook(table),
        site_rules=_site_rules(settings),
    )
    return Runtime(settings, warden, table, WorkQueue(access.own, settings.work_queue))


def bodies(event: Mapping[str, Any]) -> dict[str, str]:
    """An SQS batch by message id. Powertools' batch processor takes records singly, so it could not coalesce them."""
    return {record["messageId"]: record["body"] for record in event["Records"]}


def retry(failed: Mapping[str, str]) -> dict[str, Any]:
    """The reply that has SQS deliver these messages again, and in the end move them to the dead letters."""
    for reason, example in {reason: id_ for id_, reason in failed.items()}.items():
        logger.warning("Messages will be retried", reason=reason, example=example)
    return {"batchItemFailures": [{"itemIdentifier": id_} for id_ in failed]}


def count(values: Mapping[str, int]) -> None:
    for name, value in values.items():
        metrics.add_metric(name, "Count", value)
    if values:
        metrics.flush_metrics()
