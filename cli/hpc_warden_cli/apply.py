"""`apply`: makes the changes that were shown, and no others, and waits until a read confirms each."""

import time
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from threading import Event

import click
from msgspec import structs

from hpc_warden.engine import cluster_images, staging
from hpc_warden.engine.confirm import readable, settle
from hpc_warden.engine.execute import BUSY
from hpc_warden.engine.passes import Assessment, act, assess
from hpc_warden.engine.survey import glance
from hpc_warden.engine.warden import Warden
from hpc_warden.model import Target
from hpc_warden.model.changes import Change, Duty, Entry
from hpc_warden.model.memory import Memory
from hpc_warden.platforms.registry import action_of
from hpc_warden.report import Report
from hpc_warden.rules.checks import Proposal
from hpc_warden.text import counted, digest
from hpc_warden_cli import output, polling, unplanned
from hpc_warden_cli.errors import plain_errors
from hpc_warden_cli.estate_reading import left_out, read_estate, report_of, result_of
from hpc_warden_cli.narrowing import has_change, rules_left_out
from hpc_warden_cli.options import Options
from hpc_warden_cli.results import Result
from hpc_warden_cli.rolling import Roll
from hpc_warden_cli.scan import exit_code
from hpc_warden_cli.scope import Scope
from hpc_warden_cli.source import Source
from hpc_warden_cli.state import warden_for
from hpc_warden_cli.tables import changes as changes_table
from hpc_warden_cli.tables.folding import View
from hpc_warden_cli.terminal import say
from hpc_warden_cli.walk import THREADS


@plain_errors()
def run_apply(
    options: Options,
    source: Source,
    scope: Scope,
    form: str,
    path: Path | None,
    only: Collection[Duty],
    yes: bool,
    timeout: float,
) -> int:
    output.check_writable(path)
    warden = warden_for(options, source, scope, only, create=True)
    roll = Roll(warden)
    results = read_estate(warden, scope, roll, partial(_keep, warden))
    report = structs.replace(report_of(warden, options, scope, results.values()), roll=roll.steps(results.values()))
    left = left_out(warden, report, results.values())
    table = partial(changes_table.show, view=View.of_plan(options, scope, source, only), unplanned=left, duties=only)
    planned = sum(change.state == "planned" for change in report.changes)
    if planned and not (yes or _agreed(report, planned, table)):
        click.echo("Nothing was changed.", err=True)
        if form == "table":
            return exit_code(report, unplanned.faults_the_policy(left))
    elif planned:
        results |= _carry_out(warden, scope, roll, results, deadline=time.time() + timeout)
        report = structs.replace(report_of(warden, options, scope, results.values()), roll=roll.steps(results.values()))
    output.emit(report, form, path, table)
    failed = any(change.state == "failed" for change in report.changes)
    return exit_code(report, failed or unplanned.faults_the_policy(left))


def _agreed(report: Report, planned: int, table: output.Table) -> bool:
    table(report, output.console(errors=True))
    return output.confirm(f"Make {counted(planned, 'change')}?", "apply")


def _keep(warden: Warden, assessment: Assessment) -> None:
    """Records how an interrupted run's changes ended and what the nodes show of each AMI, even if nothing changes."""
    for entry in assessment.settled:
        warden.store.settle(entry)
    _remember(warden, assessment, assessment.plan.evidence.memory)


def _remember(warden: Warden, assessment: Assessment, memory: Memory) -> None:
    """Where the stack makes passes, they alone write the memory. They learn of our changes from the journal."""
    cluster_images.publish(warden, assessment.plan, assessment.past)
    if warden.store.schedule(assessment.target) is None:
        warden.store.remember(assessment.target, assessment.past, memory)


def _carry_out(
    warden: Warden, scope: Scope, roll: Roll, results: dict[Target, Result], deadline: float
) -> dict[Target, Result]:
    interrupted = Event()
    todo = [result for result in results.values() if any(change.state == "planned" for change in result.changes)]
    with output.progress("Changing clusters") as advance, ThreadPoolExecutor(THREADS) as pool:
        try:
            ended = pool.map(lambda shown: _Run(warden, scope, roll, shown, deadline, interrupted).to_the_end(), todo)
            done = {}
            for result in ended:
                done[result.overview.target] = result
                advance(len(done), len(todo))
            return done
        finally:
            # On Ctrl-C, no thread may go on to its next change.
            interrupted.set()


def _intent(change: Change) -> str:
    return digest(change.action, change.resource, action_of(change).intent)


class _Run:
    """The agreed changes to one cluster. Each round reads it again, makes what it can, and waits for an outcome."""

    def __init__(
        self, warden: Warden, scope: Scope, roll: Roll, shown: Result, deadline: float, interrupted: Event
    ) -> None:
        self._warden, self._scope, self._deadline, self._interrupted = warden, scope, deadline, interrupted
        self._roll, self._target, self._latest = roll, shown.overview.target, shown
        self._outcomes = {_intent(change): change for change in shown.changes}
        self._todo = {intent for intent, change in self._outcomes.items() if change.state == "planned"}
        self._agreed_actions = [action_of(self._outcomes[intent]) for intent in self._todo]

    def to_the_end(self) -> Result:
        while not self._interrupted.is_set() and self._round() and time.time() <= self._deadline:
            pass
        return structs.replace(self._latest, changes=[self._final(*each) for each in self._outcomes.items()])

    def _is_agreed(self, proposal: Proposal) -> bool:
        intent, resource = _intent(proposal.change), proposal.change.resource
        follows = intent not in self._outcomes and proposal.action.follows_from(self._agreed_actions, resource)
        return not self._interrupted.is_set() and (intent in self._todo or follows) and self._is_in_scope(proposal)

    def _is_in_scope(self, proposal: Proposal) -> bool:
        """By the latest read, since a resource may have changed hands."""
        change = proposal.change
        return has_change(self._scope, change, self._latest.overview) and not rules_left_out(self._scope, change)

    def _round(self) -> bool:
        """Whether another is worth making."""
        assessment = assess(self._warden, self._target, time.time())
        staging.hold_back(assessment.plan, assessment.past, self._roll.estate)
        self._record_settled(assessment)
        self._latest = result_of(self._warden, self._scope, assessment)
        tried = list(filter(self._is_agreed, assessment.plan.proposals))
        _remember(self._warden, assessment, act(self._warden, assessment, self._is_agreed))
        self._latest = result_of(self._warden, self._scope, assessment)
        self._roll.learn(self._latest)
        changes = [proposal.change for proposal in tried]
        made = [change for change in changes if change.state != "held"]
        self._outcomes |= {_intent(change): change for change in changes if _intent(change) in self._todo}
        for change in made:
            self._record(change)
        if waiting := [entry for entry in assessment.waiting if _intent(entry.change) in self._outcomes]:
            return self._await(waiting)
        if any(change.reason == BUSY for change in changes):
            time.sleep(polling.LONGEST_DELAY_SECONDS)
            return True
        return bool(made)

    def _record_settled(self, assessment: Assessment) -> None:
        """From the whole journal, since the stack may have been the one to see how a change ended."""
        latest = {_intent(entry.change): entry for entry in assessment.past.journal}
        for intent, entry in latest.items():
            ours_is_open = intent in self._outcomes and self._outcomes[intent].state == "sent"
            just_ended = intent in self._outcomes and entry in assessment.settled
            if (ours_is_open and entry.change.state != "sent") or just_ended:
                self._record(entry.change)

    def _record(self, change: Change) -> None:
        self._outcomes[_intent(change)] = change
        self._todo.discard(_intent(change))
        # There may be thousands of tag changes, and the table at the end counts them.
        if not change.is_about_tags or change.state == "failed":
            say(f"{self._target.name}/{change.resource}: {change.duty} {change.state}", errors=True)

    def _await(self, entries: list[Entry]) -> bool:
        """True once a read shows how one of the entries has ended."""
        blind = 0
        for delay in polling.delays():
            snapshot = glance(self._warden, self._target, time.time())
            if any(settle(entry, snapshot, time.time()) != entry for entry in entries):
                return True
            blind = 0 if any(readable(snapshot, entry) for entry in entries) else blind + 1
            if self._interrupted.is_set() or time.time() > self._deadline or blind == polling.MOST_BLIND_READS:
                break
            time.sleep(delay)
        if blind:
            self._note_unread(snapshot.unread)
        return False

    def _note_unread(self, unread: dict[str, str]) -> None:
        """The report then says why the outcome is unknown, and the exit code that something could not be read."""
        overview = self._latest.overview
        overview = structs.replace(overview, unread=overview.unread | unread)
        self._latest = structs.replace(self._latest, overview=overview)

    def _final(self, intent: str, change: Change) -> Change:
        if change.state == "sent":
            return change.became("failed", "sent, but no read has confirmed it; a later pass or `apply` may")
        if intent in self._todo and change.state == "planned":
            unread = "its cluster could not be read again" if self._latest.overview.unread else ""
            return change.became("held", unread or "a fresh read no longer calls for it as it was shown")
        return change
