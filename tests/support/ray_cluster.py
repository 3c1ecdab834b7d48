"""A Ray cluster of two nodes that stays on loopback and asks nothing of the outside."""

import os
import secrets
import tempfile
from contextlib import ExitStack, contextmanager
from unittest import mock

# Ray reads some of these when it is imported.
SETTINGS = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # or it swaps 127.0.0.1 for the machine's address
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_DATA_DISABLE_PROGRESS_BARS": "1",
    "RAY_worker_niceness": "0",  # or workers starve on a busy machine
    "RAY_prestart_worker_first_driver": "0",  # or `init` waits for ever if that worker dies
    "RAY_kill_idle_workers_interval_ms": "0",  # a new one takes seconds to import everything
    "AWS_EC2_METADATA_DISABLED": "true",
    "NO_GCE_CHECK": "true",
}
os.environ.update(SETTINGS)


@contextmanager
def two_nodes(store_bytes=150 << 20):
    """Start the cluster and connect to it. Each node has one CPU."""
    with ExitStack() as stack:
        try:
            cluster = stack.enter_context(_cluster(store_bytes))
        except Exception as error:
            # On a busy machine a node now and then misses the 30 seconds that Ray gives it.
            if "timed out during startup" not in str(error):
                raise
            cluster = stack.enter_context(_cluster(store_bytes))
        yield cluster


@contextmanager
def _cluster(store_bytes):
    import ray
    from ray._private import ray_constants
    from ray._private.node import Node
    from ray.cluster_utils import Cluster

    assert not ray_constants.ENABLE_RAY_CLUSTER, "import this module before Ray"
    node = {
        "node_ip_address": "127.0.0.1",
        "num_cpus": 1,
        "num_gpus": 0,
        "resources": {"TPU": 0},  # a TPU's type is looked up in the cloud's metadata
        "object_store_memory": store_bytes,
        "include_dashboard": False,
    }
    # The folder is short, since it holds Unix sockets. It keeps other clusters' files apart too.
    with (
        tempfile.TemporaryDirectory(prefix="ray", dir="/tmp", ignore_cleanup_errors=True) as folder,
        mock.patch.dict(os.environ, RAY_TMPDIR=folder, RAY_AUTH_TOKEN=secrets.token_hex(32)),
    ):
        cluster = Cluster()
        try:
            # Even with no dashboard and no usage statistics, this server asks the metadata
            # addresses which cloud it is on.
            with mock.patch.object(Node, "start_api_server"):
                cluster.add_node(**node, no_monitor=True)
            cluster.add_node(**node)
            ray.init(cluster.address, _node_ip_address="127.0.0.1", logging_level="ERROR")
            yield cluster
        finally:
            ray.shutdown()
            cluster.shutdown()
