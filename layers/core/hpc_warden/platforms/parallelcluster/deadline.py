"""The countdown to the day after which an out-of-date cluster's fleet is stopped."""

from datetime import date

from msgspec import structs

from hpc_warden import releases
from hpc_warden.model.facts import RELEASE, TAGS
from hpc_warden.model.findings import Finding, Rule
from hpc_warden.model.snapshot import Inquiry
from hpc_warden.model.verdicts import Healthy
from hpc_warden.platforms.parallelcluster.commands import once_it_works, pcluster_command, version_of
from hpc_warden.platforms.parallelcluster.facts import FLEET, parsed_version
from hpc_warden.platforms.parallelcluster.fleet import position
from hpc_warden.platforms.parallelcluster.versions import VERSION
from hpc_warden.policy import Versions, day_of
from hpc_warden.rules.checks import Context, Verdicts, check
from hpc_warden.rules.commands import upgrade_command
from hpc_warden.text import counted

DEADLINE = Rule(
    "versions.deadline",
    "warning",
    "A fleet is due to be stopped after a date, or has been. Sent at once 14 days and one day ahead.",
    "While a fleet is stopped, no job starts.",
)

_NOTICE_DAYS = 1, 14
_STOPPED, _DATE = "stopped", "date"


def deadline_of(inquiry: Inquiry, versions: Versions) -> date | None:
    """The last day on which the fleet is left alone, if the policy has one for this cluster."""
    release, goal = inquiry.need(RELEASE), releases.wanted(versions.parallelcluster)
    running = parsed_version(release)
    is_behind = running is not None and goal is not None and running < goal
    return versions.stop_idle_fleets_after if is_behind else None


def shortfall(context: Context) -> str:
    demand = releases.demand(context.declared.versions.parallelcluster)
    return f"It runs ParallelCluster {version_of(context)}, and the policy wants {demand}."


@check("parallelcluster.deadline", DEADLINE)
def countdown(context: Context) -> Verdicts:
    name, is_stopped = context.target.name, position(context.need(FLEET)) == "STOPPED"
    if last_day := deadline_of(context, context.declared.versions):
        days_left = (last_day - day_of(context.now)).days
        finding = _stopped(context, last_day) if is_stopped and days_left < 0 else _ahead(context, last_day, days_left)
        # No stop is coming while either rule is exempt.
        exempt = finding.exempt or context.exemption(VERSION.id, name)
        yield structs.replace(finding, exempt=exempt, remind_after=0)
    # Taking the date out of the policy restarts nothing, and upgrades nothing.
    yield Healthy(name, terms=[_STOPPED], doubts=[_STOPPED] if is_stopped and not last_day else [])


def _ahead(context: Context, last_day: date, days_left: int) -> Finding:
    name = context.target.name
    if days_left < 0:
        when = f"once it is idle, a day or more from this notice: its deadline was {last_day}"
    else:
        distance = f"in {counted(days_left, 'day')}" if days_left else "today"
        when = f"once it is idle after {last_day} (UTC), which is {distance}"
    summary = f"The compute fleet of {name} is due to be stopped {when}. {shortfall(context)}"
    remedy = (
        f"Move its work to a cluster that is up to date: {upgrade_command(context.target)} says how. "
        "For more time, ask whoever keeps the policy for an exemption, or for a later date in this cluster's entry."
    )
    notice = next((days for days in _NOTICE_DAYS if days_left <= days), None)
    # A new date or a new owner calls for a new notice.
    context.need(TAGS)
    cause = f"{last_day} {notice} {context.owners.of_cluster}"
    headline = f"the fleet will be stopped {'once it is idle' if days_left < 0 else f'after {last_day}'}"
    return context.finding(
        DEADLINE, name, summary, remedy, headline=headline, cause=cause, terms=[_DATE], urgent=notice is not None
    )


def _stopped(context: Context, last_day: date) -> Finding:
    target = context.target
    summary = f"The compute fleet of {target.name} is stopped, past its deadline of {last_day}. {shortfall(context)}"
    start = pcluster_command(target, "update-compute-fleet", status="START_REQUESTED")
    remedy = (
        f"{once_it_works(context)}To restart it, run {start}, with ParallelCluster {version_of(context)} or newer. "
        "Static nodes launch, and queued jobs start. "
        "Unless the policy exempts it, it is stopped again once it is idle, after a day's notice."
    )
    headline = "the fleet is stopped, past its deadline"
    return context.finding(DEADLINE, target.name, summary, remedy, headline=headline, cause=_STOPPED, terms=[_STOPPED])
