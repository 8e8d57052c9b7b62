"""The reasons not to make a change now. Each held change says which one applied, and its finding what to do instead."""

from collections.abc import Iterable, Iterator

from msgspec import Struct, structs

from hpc_warden.actions.base import Guard, JournalledAction
from hpc_warden.engine.namesakes import Namesakes
from hpc_warden.engine.ownership import Ownership
from hpc_warden.engine.plan import Plan
from hpc_warden.engine.warden import Warden
from hpc_warden.model import DAY
from hpc_warden.model.changes import Change
from hpc_warden.model.facts import TAGS
from hpc_warden.notify.notices import last_told, unreached
from hpc_warden.platforms.registry import action_of, platform
from hpc_warden.rules import failed_changes
from hpc_warden.rules.checks import Proposal
from hpc_warden.rules.situation import fitted
from hpc_warden.store.pauses import pause_on
from hpc_warden.store.records import Past
from hpc_warden.text import listed, moment

REVERTS = 3
# So that a nightly job, even one that rests at weekends, has won within a week.
WEEKLY_REVERTS = 4
# A notice that nothing followed is soon forgotten.
_NOTICE_LASTS = 14 * DAY


class _Held(Struct, frozen=True):
    reason: str
    passing: bool = False
    """It ends by itself within minutes, so `apply` is still the remedy."""
    is_a_fight: bool = False


def guard(warden: Warden, plan: Plan, past: Past) -> None:
    """Leaves each proposal planned or held."""
    if plan.proposals:
        _Guards(warden, plan, past).run()


class _Guards:
    def __init__(self, warden: Warden, plan: Plan, past: Past) -> None:
        self._warden, self._plan, self._past = warden, plan, past
        self._situation, self._target, self._now = plan.situation, plan.snapshot.target, plan.evidence.now
        self._pause = pause_on(warden.store.pauses(self._now), self._target)
        self._ownership = Ownership(warden, plan, past.memory)
        self._disputed_key = warden.policy.undecided_by(self._target, plan.snapshot.value(TAGS))
        self._namesakes = Namesakes(warden, plan)
        self._first_in_turn = ""
        self._remedies: dict[str, str] = {}

    def run(self) -> None:
        for proposal in self._plan.proposals:
            if reason := self._reason_to_hold(proposal):
                proposal.change = proposal.change.became("held", reason)
        for id_, remedy in self._remedies.items():
            self._plan.findings[id_] = structs.replace(self._plan.findings[id_], remedy=fitted(remedy))

    def _reason_to_hold(self, proposal: Proposal) -> str:
        change, warden = proposal.change, self._warden
        for rule in change.rules:
            if reason := self._situation.exemption(rule, change.resource):
                return f"exempt: {reason}"
        duty_off = "" if change.duty in warden.duties else f"the {change.duty} duty is off"
        if duty_off and not warden.unattended:
            return duty_off
        # A stack that only observes goes through the guards too, so as not to advise an `apply` that would be held.
        held = self._first_hold(proposal)
        stack = self._ownership.stack_of(proposal, about_to_write=not duty_off and held is None)
        held = held or self._stack_hold(proposal, stack)
        if not (duty_off or held) and (doubt := self._namesakes.doubt_about(proposal)):
            held = _Held(doubt)
        self._advise(proposal, held, stack or "")
        if held and not duty_off:
            self._report_fight(proposal, held)
        return duty_off or (held.reason if held else self._out_of_turn(proposal))

    def _report_fight(self, proposal: Proposal, held: _Held) -> None:
        """One that is open stays open while another guard comes first, or it would be announced again afterwards."""
        if (fight := self._fight(proposal)) is None:
            return
        finding = failed_changes.fight(self._situation, proposal, fight.reason)
        record = self._past.findings.get(finding.id)
        if held.is_a_fight or (record and not record.closed_at):
            self._plan.take(failed_changes.CHECK, [finding])

    def _first_hold(self, proposal: Proposal) -> _Held | None:
        guards = (self._state_elsewhere, self._paused, self._undecided, self._by_its_check, self._undone)
        guards_of_time = (self._unconfirmed, self._fight, self._notice, self._window, self._too_soon)
        holds = (guard(proposal) for guard in (*guards, *guards_of_time))
        return next(filter(None, holds), None)

    def _state_elsewhere(self, _: Proposal) -> _Held | None:
        reason = self._warden.state_elsewhere(self._target) if self._warden.state_elsewhere else ""
        if reason:
            self._plan.snapshot.unread.setdefault("stack-state", reason)
        return _Held(reason) if reason else None

    def _paused(self, _: Proposal) -> _Held | None:
        return _Held(": ".join(filter(None, ("paused", self._pause.reason)))) if self._pause else None

    def _undecided(self, _: Proposal) -> _Held | None:
        key = self._disputed_key
        return _Held(f"the policy matches on {key}, whose spellings disagree on this cluster") if key else None

    def _by_its_check(self, proposal: Proposal) -> _Held | None:
        return _Held(proposal.change.reason) if proposal.change.reason else None

    def _undone(self, proposal: Proposal) -> _Held | None:
        if not isinstance(proposal.action, JournalledAction):
            return None
        subject = proposal.action.subject
        hold = self._past.holds.get(subject)
        if hold is None and proposal.change.duty in self._warden.duties:
            # Read after the cluster, as an undo holds before it writes: a pass that saw the write also sees the hold.
            hold = self._warden.store.hold_on(self._target, subject)
        if hold is None:
            return None
        release = self._warden.commands.release(hold.entry)
        return _Held(f"held by the undo of {hold.entry}; {release} releases it")

    def _unconfirmed(self, proposal: Proposal) -> _Held | None:
        waiting = (entry.change for entry in self._past.journal if entry.change.state == "sent")
        if any(action_of(change).subject == proposal.action.subject for change in waiting):
            return _Held("an earlier change is not confirmed yet", passing=True)
        return None

    def _fight(self, proposal: Proposal) -> _Held | None:
        id_ = proposal.change.id
        attempts = [entry for entry in self._past.journal if entry.change.id == id_ and not entry.refused]
        # The memory lacks a write whose pass died. The journal shows it once a read confirms it.
        this_week = {*self._situation.memory.written.get(id_, ())}
        this_week |= {entry.at for entry in attempts if entry.accepted or entry.change.state == "applied"}
        landed = {at for at in this_week if self._now - at < DAY}
        # Once something is known to revert it, a write whose reply was lost may well have been reverted too.
        made = landed | {entry.at for entry in attempts} if landed else landed
        if len(made) >= REVERTS:
            return _Held(f"reverted {REVERTS} times in a day", is_a_fight=True)
        if len(this_week) >= WEEKLY_REVERTS:
            return _Held(f"reverted {WEEKLY_REVERTS} times in a week", is_a_fight=True)
        return None

    def _notice(self, proposal: Proposal) -> _Held | None:
        """Without a stack nobody is sent anything, and whoever runs `apply` has agreed to the change."""
        if not (proposal.notice and self._warden.notified):
            return None
        record, finding = self._past.findings.get(proposal.notice), self._plan.findings.get(proposal.notice)
        is_current = record is not None and finding is not None and record.finding.cause == finding.cause
        told_at = last_told(record) if record and is_current else None
        if finding is None or told_at is None:
            how = "" if self._warden.unattended else ", from a stack that has this policy; deploy it first"
            routes = [each for each in unreached(record) if each in record.routes] if record else []
            how += f"; it has not reached {listed(routes)}" if routes else ""
            return _Held(f"its owner has not been told yet, and gets a day's notice{how}")
        if self._now < told_at + DAY:
            return _Held(f"its owner gets a day's notice, which ends at {moment(told_at + DAY)}")
        is_the_stacks = self._warden.unattended and proposal.change.duty in self._warden.duties
        if is_the_stacks and self._now > told_at + _NOTICE_LASTS:
            self._plan.findings[finding.id] = structs.replace(finding, remind_after=_NOTICE_LASTS)
            return _Held("its owner was told long ago, and gets a new day's notice")
        return None

    def _window(self, proposal: Proposal) -> _Held | None:
        window = self._situation.declared.window
        is_shut = Guard.WINDOW in proposal.action.guards and window is not None and not window.is_open(self._now)
        return _Held("outside the window") if is_shut else None

    def _too_soon(self, proposal: Proposal) -> _Held | None:
        if not (self._warden.unattended and isinstance(proposal.action, JournalledAction)):
            return None
        reason = proposal.action.too_soon(self._plan.snapshot, self._now)
        return _Held(reason, passing=True) if reason else None

    def _stack_hold(self, proposal: Proposal, stack: str | None) -> _Held | None:
        if stack is None:
            return _Held("whether a stack owns it could not be read")
        if stack and isinstance(proposal.action, JournalledAction):
            way_round = platform(self._target.platform).profile.advice.way_round_a_stack(proposal.action)
            return _Held(f"{proposal.action.owned_by_stack} by stack {stack}; {way_round}")
        return None

    def _out_of_turn(self, proposal: Proposal) -> str:
        if Guard.IN_TURN not in proposal.action.guards:
            return ""
        if self._first_in_turn:
            return f"the roll takes one group at a time, and {self._first_in_turn} goes first"
        self._first_in_turn = proposal.change.resource
        return ""

    def _advise(self, proposal: Proposal, held: _Held | None, stack: str) -> None:
        """A finding's own remedy is the way by hand. `apply` is offered only where it would work."""
        duty = proposal.change.duty
        for id_ in filter(self._plan.findings.__contains__, proposal.fixes):
            by_hand = self._plan.findings[id_].remedy
            if stack:
                advice = platform(self._target.platform).profile.advice
                self._remedies[id_] = advice.stack_owned(self._situation, stack, proposal.action)
            elif held and not held.passing:
                self._remedies[id_] = f"hpc-warden holds its own fix ({held.reason}). By hand: {by_hand}"
            else:
                offer = f"Run `hpc-warden apply --only {duty}`, or deploy with Enforce{duty.title()}=true."
                if self._warden.unattended and duty in self._warden.duties:
                    offer = "hpc-warden does this itself."
                self._remedies.setdefault(id_, f"{offer} By hand: {by_hand}")


def over_budget(limit: int) -> str:
    return f"over the budget of {limit} changes an hour"


def ration(changes: Iterable[Change], spent: int, limit: int) -> Iterator[Change]:
    """Shows in a plan where the budget will run out. The write itself takes its share atomically."""
    for change in changes:
        counts = change.state == "planned" and Guard.BUDGET in action_of(change).guards
        spent += counts
        yield change.became("held", over_budget(limit)) if counts and spent > limit else change
