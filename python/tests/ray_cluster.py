"""A real Ray cluster of three nodes, on loopback. Run as a script, it serves until its input closes."""

import contextlib
import secrets
import sys
import tempfile


@contextlib.contextmanager
def settings():
    """The variables for a cluster and its drivers, which keep it apart from any other on this machine."""
    # Its sockets' paths must be short.
    with tempfile.TemporaryDirectory(dir="/tmp", prefix="r", ignore_cleanup_errors=True) as folder:
        yield {
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # so that it keeps to loopback
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_memory_monitor_refresh_ms": "0",  # or it ends workers when other programs fill the memory
            "RAY_TMPDIR": folder,
            "RAY_AUTH_TOKEN": secrets.token_hex(),
        }


def start(gpus):
    from ray._private.node import Node
    from ray.cluster_utils import Cluster

    # Even with statistics off, that process would ask the clouds' metadata addresses where it is.
    Node.start_api_server = lambda node, **_: setattr(node, "_webui_url", "")
    cluster, small = Cluster(), {"object_store_memory": 200 << 20, "node_ip_address": "127.0.0.1"}
    cluster.add_node(num_cpus=0, num_gpus=0, include_dashboard=False, **small)
    return cluster, [cluster.add_node(num_cpus=1, num_gpus=count, **small) for count in (gpus, 0)]


if __name__ == "__main__":
    cluster, _ = start(int(sys.argv[1]))
    print(cluster.address, flush=True)
    sys.stdin.read()
    cluster.shutdown()
