"""Whose pause, holds, budget, AMI verdicts and journal `plan`, `apply` and `undo` go by."""

import shlex
import threading
import time
from collections.abc import Collection

from msgspec import structs

from hpc_warden.aws.access import Access
from hpc_warden.aws.errors import AWS_ERRORS, explain
from hpc_warden.engine.warden import LOCAL, Warden
from hpc_warden.model import Target
from hpc_warden.model.changes import Duty
from hpc_warden.platforms.registry import PLUGINS
from hpc_warden.policy import Policy
from hpc_warden.reading import Depth
from hpc_warden.rules.way_back import suggested
from hpc_warden.text import listed
from hpc_warden_cli import local_setup, matching
from hpc_warden_cli.connection import SignedIn, connect
from hpc_warden_cli.deployment import Deployment, deployment_at, require_stack
from hpc_warden_cli.hubs import Hub, hubs_of
from hpc_warden_cli.journal_file import local_store
from hpc_warden_cli.narrowing import may_reach_other_accounts
from hpc_warden_cli.options import Options
from hpc_warden_cli.scope import Scope, matches
from hpc_warden_cli.source import Source
from hpc_warden_cli.terminal import say

_WAY_ROUND = "--local goes without it"


def warden_for(options: Options, source: Source, scope: Scope, duties: Collection[Duty], *, create: bool) -> Warden:
    """With the caller's policy and credentials. `create` makes the local journal, if that is used and absent."""
    local = local_setup.load(options)
    matching.check_words(scope, local.setup.rule_ids)
    policy = local.policy
    access = connect(options, next(iter(policy.regions), None))
    warden = with_state(source, access, policy, create=create)
    warden = structs.replace(warden, site_rules=local.rules, setup=local.setup)
    if warden.notified:
        warden = _minding_local_holds(warden, source)
    if options.region:
        whole = set(policy.regions) <= {options.region}
        policy = structs.replace(policy, regions=(options.region,))
        warden = structs.replace(warden, policy=policy, whole_estate=whole, every_region=whole)
    return structs.replace(_narrowed(warden, scope) if scope else warden, duties=duties)


def _minding_local_holds(warden: Warden, source: Source) -> Warden:
    """An undo from before the stack, or made with --local, left its hold where the stack's table does not show it."""
    journal, elsewhere = local_store(source.journal, create=False), warden.state_elsewhere

    def state_elsewhere(target: Target) -> str:
        if hold := next(iter(journal.past(target, time.time()).holds.values()), None):
            release = suggested(f"resume --change {hold.entry}", local_options(source))
            return (
                f"the undo of {hold.entry} left a hold on this cluster in the local journal; "
                f"{release} releases it, or --local goes by that journal"
            )
        return elsewhere(target) if elsewhere else ""

    return structs.replace(warden, state_elsewhere=state_elsewhere)


def _narrowed(warden: Warden, scope: Scope) -> Warden:
    policy = warden.policy
    if policy.units and not may_reach_other_accounts(scope, accounts := warden.accounts()):
        # The organisation has nothing to add, so it is not asked.
        policy = structs.replace(policy, accounts=tuple(accounts))
    platforms = [name for name in PLUGINS if matches(scope.platform, name)]
    depth = Depth(owners=bool(scope.owner))
    return structs.replace(warden, policy=policy, platforms=platforms, depth=depth, whole_estate=False)


def local_options(source: Source) -> str:
    """What points a command at the local journal."""
    return LOCAL + (f" --journal {shlex.quote(str(source.journal))}" if source.journal_named else "")


def with_state(source: Source, access: SignedIn, policy: Policy, *, create: bool) -> Warden:
    """On the state of the stack that manages the caller's account, or else on the local journal."""
    home_region = None if source.local else access.usual_region
    regions = list(dict.fromkeys(filter(None, [access.region, home_region, *policy.regions])))
    finder = None if source.local else _Finder(access, source, regions)
    deployment = finder.own_stack() if finder else None
    warden = Warden(
        policy=policy,
        access=access,
        store=deployment.store_for_changes() if deployment else local_store(source.journal, create=create),
        duties=(),
        unattended=False,
        caller=access.caller,
        store_options=deployment.options if deployment else local_options(source),
        notified=deployment is not None,
        state_elsewhere=finder.state_elsewhere if finder else None,
    )
    if deployment:
        say(f"Going by the pause, holds and journal of {_hub(deployment)}.", errors=True)
    return warden


def _hub(deployment: Deployment) -> Hub:
    return Hub(deployment.access.account, deployment.access.region, deployment.name)


class _Finder:
    def __init__(self, access: SignedIn, source: Source, regions: list[str]) -> None:
        self._access, self._source, self._regions = access, source, regions
        self._ours: Hub | None = None
        self._reasons: dict[str, str] = {}
        self._lock = threading.Lock()

    def own_stack(self) -> Deployment | None:
        """If there is none to use, and yet the account is managed, its changes will be held."""
        account = self._access.account
        try:
            deployment, self._reasons[account] = self._search()
        except AWS_ERRORS as error:
            self._reasons[account] = _unknown(account, error)
            return None
        if deployment is None:
            return None
        try:
            deployment.store.pauses(time.time())
        except AWS_ERRORS as error:
            self._reasons[account] = (
                f"the state of {_hub(deployment)} could not be read ({explain(error)}); "
                f"run this with credentials that may use its table, or {_WAY_ROUND}"
            )
            return None
        self._ours = _hub(deployment)
        return deployment

    def _search(self) -> tuple[Deployment | None, str]:
        access, source = self._access, self._source
        if source.named:
            return require_stack(access, source.stack), ""
        if deployment := deployment_at(access, source.stack):
            if rivals := self._rivals_of(_hub(deployment)):
                return None, _elsewhere(access, access.account, [_hub(deployment), *rivals])
            return deployment, ""
        hubs = self._hubs(access.account)
        only = hubs[0] if len(hubs) == 1 and hubs[0].account == access.account and hubs[0].region else None
        if only and (deployment := deployment_at(access.in_region(only.region), only.name)):
            return deployment, ""
        return None, _elsewhere(access, access.account, hubs)

    def _rivals_of(self, ours: Hub) -> list[Hub]:
        """Having the usual name does not make a stack the one whose pause is meant."""
        try:
            return [hub for hub in self._hubs(ours.account) if not hub.may_be(ours)]
        except AWS_ERRORS:
            # One region's outage must not put a stack that we have found out of reach.
            return []

    def _hubs(self, account: str) -> list[Hub]:
        return sorted(hubs_of(self._access, account, self._regions, self._source.stack_name))

    def state_elsewhere(self, target: Target) -> str:
        """Another account is only looked into once there is something to change in it."""
        with self._lock:
            if target.account not in self._reasons:
                self._reasons[target.account] = self._reason_for(target.account)
            return self._reasons[target.account]

    def _reason_for(self, account: str) -> str:
        try:
            hubs = self._hubs(account)
        except AWS_ERRORS as error:
            return _unknown(account, error)
        is_chosen = self._source.named or len(hubs) == 1
        is_ours = is_chosen and self._ours is not None and any(hub.may_be(self._ours) for hub in hubs)
        return "" if is_ours else _elsewhere(self._access, account, hubs)


def _unknown(account: str, error: BaseException) -> str:
    return f"whether a stack manages account {account} could not be read ({explain(error)}); {_WAY_ROUND}"


def _elsewhere(access: Access, account: str, hubs: list[Hub]) -> str:
    if not hubs:
        return ""
    hub, managers = hubs[0], listed([str(hub) for hub in hubs])
    if len(hubs) > 1:
        step = "choose one with --stack, in its own account"
    elif hub.account != access.account:
        step = f"run this in account {hub.account}, with --stack {hub.name} and a --role that may write in {account}"
    else:
        step = "give its ARN with --stack"
    return f"account {account} is managed by {managers}, whose state is out of reach here; {step}, or {_WAY_ROUND}"
