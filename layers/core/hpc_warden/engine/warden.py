"""What a pass works with, wherever it runs."""

from collections.abc import Callable, Collection
from typing import TYPE_CHECKING

from msgspec import Struct

from hpc_warden.aws.access import Access
from hpc_warden.aws.calls import Aws
from hpc_warden.engine.price_book import PriceBook
from hpc_warden.model import Target
from hpc_warden.model.changes import Duty
from hpc_warden.model.setup import Setup
from hpc_warden.policy import Policy
from hpc_warden.reading import Depth
from hpc_warden.rules.way_back import Commands, suggested
from hpc_warden.store import Store

if TYPE_CHECKING:
    from hpc_warden.site.runner import SiteRules

DEFAULT_STACK = "hpc-warden"
LOCAL = " --local"


def stack_option(name: str) -> str:
    return "" if name == DEFAULT_STACK else f" --stack {name}"


class Warden(Struct, frozen=True, kw_only=True):
    policy: Policy
    access: Access
    store: Store
    duties: Collection[Duty]
    unattended: bool
    """True for the deployed functions, which pass often enough to time things and can afford to wait."""
    depth: Depth = Depth()
    site_rules: "SiteRules | None" = None
    setup: Setup = Setup()
    """For a command's report. It names the policy as it was loaded, before any option narrowed that."""
    whole_estate: bool = True
    """False when an option has narrowed what the policy covers."""
    every_region: bool = True
    platforms: Collection[str] | None = None
    """Those whose clusters are listed, if not all."""
    caller: str = ""
    """The ARN that the journal names for each change."""
    store_options: str = LOCAL
    """The options, such as ` --stack NAME`, that point a suggested command at this store."""
    notified: bool = False
    """The store is a stack's, whose notifier tells owners of what is in it."""
    prices: PriceBook | None = None
    """Without it, nothing is priced."""
    state_elsewhere: Callable[[Target], str] | None = None
    """Says why, if a stack that manages the target keeps its pause and holds somewhere other than this store."""

    @property
    def regions(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(self.policy.regions)) or (self.access.region,)

    def reader(self, target: Target) -> Aws:
        """For what is looked up once a plan shows the need."""
        return self.access.acting("read", target.account, target.region).until(self.depth.deadline)

    def accounts(self) -> list[str]:
        """Those in organisational units are as the home account's last pass found them."""
        found = self.store.setting("accounts", list[str]) if self.policy.units else None
        return list(dict.fromkeys([self.access.account, *self.policy.account_ids, *(found or ())]))

    def manages(self, target: Target) -> bool:
        here = target.account == self.access.account or target.account in self.accounts()
        return here and target.region in ("", *self.regions)

    @property
    def commands(self) -> Commands:
        return Commands(self.access.account, self.store_options)

    def command(self, words: str) -> str:
        return suggested(words, self.store_options)
