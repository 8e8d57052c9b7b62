"""Checks on what the functions have stored: whether they run, get in and keep up."""

from hpc_warden.engine.compliance import stored_report
from hpc_warden.engine.sweep import OVERDUE_SECONDS
from hpc_warden.text import counted, duration, listed
from hpc_warden_cli import pauses
from hpc_warden_cli.deployment import Deployment
from hpc_warden_cli.doctor.verdicts import Verdict, Verdicts
from hpc_warden_cli.status import last_sweep
from hpc_warden_cli.unread import describe


def stack(deployment: Deployment) -> Verdicts:
    status = deployment.status
    if status.endswith("FAILED") or "ROLLBACK" in status or status.startswith("DELETE"):
        remedy = "The stack's events give the cause. Until a deployment succeeds, an earlier policy may be in force."
        yield Verdict("problem", f"it is {status}", remedy)
    else:
        yield Verdict("fine", f"it is {status}; duties enforced: {listed(deployment.duties)}")


def sweep(deployment: Deployment, now: float) -> Verdicts:
    _, stale, words = last_sweep(deployment.store, now)
    remedy = f"Look at the schedule and the logs of {deployment.name}-sweep. A new stack needs a minute or two."
    yield Verdict("problem", words, remedy) if stale else Verdict("fine", words)


def passes(deployment: Deployment, now: float) -> Verdicts:
    watched = deployment.store.schedules()
    if late := [each.target.name for each in watched if now - each.due_at > OVERDUE_SECONDS]:
        remedy = f"If the sweep runs, {deployment.name}-reconciler is failing or behind: look at its logs."
        yield Verdict("problem", f"overdue by more than {duration(OVERDUE_SECONDS)}: {listed(late)}", remedy)
    elif clusters := sum(not each.target.is_account for each in watched):
        yield Verdict("fine", f"{counted(clusters, 'cluster')} watched, none overdue")
    else:
        yield Verdict("problem", "no cluster is watched", "Check `regions` and `accounts` in the deployed policy.")


def roles(deployment: Deployment, now: float) -> Verdicts:
    """The roles trust only the hub's functions, so only what those found can show whether they get in."""
    home, gaps = deployment.access, stored_report(deployment.store, deployment.access.own, now).unread
    shut = {gap.account: gap.reason for gap in gaps if gap.section == "account" and not gap.cluster}
    for account, reason in shut.items():
        remedy = (
            f"Its role is missing or does not trust this hub. Deploy stacks/spoke.yaml in {account} with "
            f"HubName={deployment.name}, HubAccount={home.account} and HubRegion={home.region}; "
            f"if that account has no such stack in {home.region}, set RoleRegion."
        )
        yield Verdict("problem", reason, remedy)
    if rest := [gap for gap in gaps if gap.account not in shut]:
        summary = f"the stack has not read {counted(len(rest), 'part')} of the estate, such as {describe(rest[0])}"
        yield Verdict("unread", summary, f"{deployment.command('status')} lists them.")
    if not gaps:
        yield Verdict("fine", "the last passes read everything, in every account")


def pause(deployment: Deployment, now: float) -> Verdicts:
    in_force = deployment.store.pauses(now)
    for each in in_force:
        yield Verdict("problem", pauses.describe(each), f"{deployment.command(pauses.resume_words(each))} ends it.")
    if not in_force:
        yield Verdict("fine", "not paused")
