"""The policy as the rules use it. `hpc_warden.policy_file` reads the YAML form.

Every function imports this at its cold start, so `loading`, `checks`, `schema` and `reference` are left out.
"""

from hpc_warden.policy.clusters import ClusterPolicy, Match, Product, VersionPolicy, Versions, Window
from hpc_warden.policy.constraints import is_glob, matches_any
from hpc_warden.policy.notifications import FailedJobs, Notifications
from hpc_warden.policy.tags import TagPolicy
from hpc_warden.policy.types import Exemption, Limits, Policy, day_of

__all__ = [
    "ClusterPolicy",
    "Exemption",
    "FailedJobs",
    "Limits",
    "Match",
    "Notifications",
    "Policy",
    "Product",
    "TagPolicy",
    "VersionPolicy",
    "Versions",
    "Window",
    "day_of",
    "is_glob",
    "matches_any",
]
