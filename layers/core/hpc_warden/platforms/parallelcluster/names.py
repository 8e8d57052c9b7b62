"""How ParallelCluster and its parts are known."""

NAME = "parallelcluster"
CLUSTER_TAG, VERSION_TAG = "parallelcluster:cluster-name", "parallelcluster:version"
NODE_TYPE_TAG = "parallelcluster:node-type"
# The resource that a custom AMI is reported under if only the head node uses it.
HEAD_NODE = "head node"
# A login pool is reported under this, followed by its name.
LOGIN_POOL = "login pool "
