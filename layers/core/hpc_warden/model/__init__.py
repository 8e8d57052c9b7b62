"""Plain data, in the same terms for every platform. Times are epoch seconds."""

from hpc_warden.model.tags import MARKER, Tags
from hpc_warden.model.targets import Target, short_id

HOUR = 3600
DAY = 24 * HOUR
WEEK = 7 * DAY

__all__ = ["DAY", "HOUR", "MARKER", "WEEK", "Tags", "Target", "short_id"]
