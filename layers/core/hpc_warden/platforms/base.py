"""What a platform must supply."""

from collections.abc import Callable, Mapping, Sequence

from msgspec import Struct

from hpc_warden.actions.assets import TagAsset
from hpc_warden.actions.base import Action
from hpc_warden.actions.tags import SetTags, TagNodes
from hpc_warden.aws.calls import Aws
from hpc_warden.kinds.base import ResourceKind, shared_kinds
from hpc_warden.model import Tags, Target
from hpc_warden.model.changes import Change
from hpc_warden.model.findings import Finding
from hpc_warden.model.upgrades import Upgrade
from hpc_warden.platforms.events import EventReader
from hpc_warden.platforms.origins import Origins
from hpc_warden.reading import Reading
from hpc_warden.rules.checks import Check, Context
from hpc_warden.rules.profile import Profile
from hpc_warden.rules.waits import Finder


class Platform(Struct, frozen=True, kw_only=True):
    profile: Profile
    discover: Callable[[Aws], list[Target]]
    """The clusters in one account and region."""
    is_still_unused: Callable[[Aws], bool] | None = None
    """Cheaper than `discover`, for a quiet pass after one that found nothing."""
    read: Callable[[Reading], None]
    """Raises only if the cluster itself cannot be read; any other gap is an unread fact."""
    kinds: tuple[ResourceKind, ...]
    events: Mapping[str, EventReader]
    """By the event's source."""
    checks: tuple[Check, ...]
    """Beside the shared ones."""
    upgrade: Callable[[Context, Sequence[Finding]], Upgrade] | None = None
    """Given the cluster's `versions.*` findings. Pure, and it never raises for a fact that is unread."""
    actions: tuple[type[Action], ...] = ()
    """Those that its own checks propose."""
    account_checks: tuple[Check, ...] = ()
    waits: tuple[Finder, ...] = ()
    """The passing states that each pass times for its checks."""
    has_release: bool = False
    """Each cluster runs one version, with one end of support."""
    read_tags: Callable[[Aws, str], Tags] | None = None
    """Those of one queue or group, by its id, where they cost a call each and so are not always read."""
    origins: Origins | None = None
    """None if nothing that it makes can outlive it in the account."""

    @property
    def all_actions(self) -> list[type[Action]]:
        able = self.profile.abilities
        return [
            SetTags,
            TagAsset,
            TagNodes,
            *filter(None, (able.set_queue_groups, able.create_queue, able.set_image)),
            *self.actions,
        ]

    def action_of(self, change: Change) -> Action:
        action = next(action for action in self.all_actions if action.name == change.action)
        return action.restore(change, (*self.kinds, *shared_kinds()))
