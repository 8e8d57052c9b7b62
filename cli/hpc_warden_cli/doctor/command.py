"""Lists the checks, runs them in parallel and prints what they say."""

import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from msgspec import to_builtins

from hpc_warden.aws.errors import AWS_ERRORS, READ_ERRORS
from hpc_warden.store import outline as outlines
from hpc_warden.store.outline import Outline
from hpc_warden.text import counted
from hpc_warden_cli import output, tables
from hpc_warden_cli.deployment import Deployment, echo_json, find_stack
from hpc_warden_cli.doctor import dead_letters, destinations, event_path, outbox, progress, topics, trails
from hpc_warden_cli.doctor.verdicts import Check, settled, unread
from hpc_warden_cli.errors import plain_errors
from hpc_warden_cli.options import FINE, FOUND, UNREAD, Options
from hpc_warden_cli.tables.fixes import Fixes
from hpc_warden_cli.walk import THREADS

_BADGES = {"problem": "failed"}


def _checks(deployment: Deployment, send_test: bool) -> Iterator[Check]:
    outline = None
    if destinations.has_routes(deployment):
        yield from destinations.send_tests(deployment) if send_test else ()
        try:
            outline = outlines.read(deployment.store)
        except READ_ERRORS as error:
            yield settled("routes", "", unread(error))
        else:
            yield from destinations.checks(deployment, outline)
    yield from _hub_checks(deployment, outline, send_test)
    yield from _estate_checks(deployment, outline)


def _hub_checks(deployment: Deployment, outline: Outline | None, send_test: bool) -> Iterator[Check]:
    now = time.time()
    yield Check("stack", "", partial(progress.stack, deployment))
    for check in (progress.sweep, progress.passes, progress.roles, progress.pause):
        yield Check(check.__name__, "", partial(check, deployment, now))
    yield Check("outbox", "", partial(outbox.outbox, deployment, outline, now))
    yield Check("rules", "", partial(event_path.hub_rules, deployment))
    # The template turns the tagger's mapping off along with its duty.
    tagger = ["tagger"] if "tags" in deployment.duties else []
    for function in ("intake", "reconciler", *tagger):
        yield Check("mapping", function, partial(event_path.mapping, deployment, function))
    for topic in topics.TOPICS:
        yield Check("subscriptions", topic, partial(topics.subscriptions, deployment, topic))
        if send_test:
            yield Check("test-message", topic, partial(topics.send_test, deployment, topic))
    for queue in dead_letters.HUB_QUEUES:
        yield Check("dead-letters", queue, partial(dead_letters.in_hub, deployment, queue))


def _estate_checks(deployment: Deployment, outline: Outline | None) -> Iterator[Check]:
    access = deployment.access
    try:
        targets = [schedule.target for schedule in deployment.store.schedules()]
        # The first release stores its regions by themselves.
        regions = outline.regions if outline else deployment.store.setting("regions", list[str])
    except AWS_ERRORS as error:
        yield settled("accounts", "", unread(error))
        targets, regions = [], None
    for account in dict.fromkeys([access.account, *sorted(target.account for target in targets)]):
        if account != access.account:
            yield Check("bus-policy", account, partial(event_path.bus_policy, deployment, account))
        for region in regions or [access.region]:
            where = f"{account} {region}"
            yield Check("trail", where, partial(trails.trail, access, account, region))
            yield Check("forwarding", where, partial(event_path.forwarding, deployment, account, region))
            if (account, region) != (access.account, access.region):
                yield Check("dead-letters", where, partial(dead_letters.in_spoke, deployment, account, region))


@plain_errors()
def run_doctor(options: Options, stack: str, form: str, send_test: bool) -> int:
    deployment = find_stack(options, stack)
    checks = list(_checks(deployment, send_test))
    with ThreadPoolExecutor(THREADS) as pool:
        results = zip(checks, pool.map(Check.run, checks), strict=True)
        found = [(check, verdict) for check, verdicts in results for verdict in verdicts]
    found.sort(key=lambda pair: ("fine", "unread", "problem").index(pair[1].state))
    counts = Counter(verdict.state for _, verdict in found)
    if form == "json":
        rows = [{"check": check.name, "where": check.where} | to_builtins(verdict) for check, verdict in found]
        echo_json(stack=deployment.name, checks=rows)
    else:
        console, fixes = output.console(), Fixes(verdict.remedy for _, verdict in found)
        tables.heading(console, deployment.title)
        for check, verdict in found:
            title = f"{check.name} {check.where}".strip()
            badge, fix = _BADGES.get(verdict.state, verdict.state), fixes.words_for(verdict.remedy)
            tables.row(console, badge, f"{title}: {verdict.summary}", aside=fix)
        problems = counted(counts["problem"], "problem")
        tables.heading(console, f"{problems}, {counts['unread']:,} unread, {counts['fine']:,} fine")
    return UNREAD if counts["unread"] else FOUND if counts["problem"] else FINE
