"""How PCS is known."""

NAME = "pcs"
CLUSTER_TAG, GROUP_TAG = "aws:pcs:cluster-id", "aws:pcs:compute-node-group-id"
SCALING_LOGS, JOB_LOGS = "PCS_SCALING_LOGS", "PCS_JOBCOMP_LOGS"
LOG_TYPES = (SCALING_LOGS, JOB_LOGS)
