"""Quotas, durations, and the behaviours that AWS does not document."""

import math
from dataclasses import dataclass


@dataclass(slots=True)
class Switches:
    """Each undocumented behaviour defaults to the reading that is harder on a caller."""

    transition_seconds: float = 180
    terminated_visible_seconds: float = 3600
    # Any service may answer with fewer rows than were asked for.
    largest_page: int = 10_000
    # How long a call takes to show in LookupEvents. AWS gives about five minutes, with no guarantee.
    cloudtrail_lag_seconds: float = 0

    pcs_clusters_per_region: int = 5
    pcs_clusters_creating: int = 1
    pcs_groups_per_cluster: int = 10
    pcs_queues_per_cluster: int = 10
    pcs_update_targets: tuple[str, ...] = ("25.11", "26.05")

    pcs_keeps_omitted_queue_settings: bool = False
    pcs_keeps_omitted_queue_groups: bool = False
    pcs_accepts_empty_queue: bool = True
    pcs_updates_failed_resources: bool = False
    pcs_overlaps_changes_in_cluster: bool = False
    pcs_inactive_group_error: str = "ValidationException"
    pcs_client_token_seconds: float = math.inf
    pcs_clears_error_info: bool = False
    pcs_status_moves_modified_at: bool = False
    pcs_shows_version_before_it_runs: bool = True
    pcs_tags_in_any_status: bool = False
    pcs_tags_take_any_character: bool = False
    pcs_tags_reach_instances: bool = False
    pcs_shows_stack_tags: bool = False

    batch_accepts_environment_names: bool = False
    batch_accepts_empty_queue: bool = True
