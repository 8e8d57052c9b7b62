"""What a site's own rules import. docs/own-rules.md is the reference."""

from hpc_warden.site.declaring import Problem, rule
from hpc_warden.site.views import Cluster, Group, Node, Queue

__all__ = ["Cluster", "Group", "Node", "Problem", "Queue", "rule"]
