"""The nodes that a cluster has, and those that it may start."""

from pathlib import Path

from hpsearch.execution.ray.internals import CLUSTER_FILE
from hpsearch.execution.sizing import Node
from hpsearch.study.studyfile import read_yaml


def live_nodes() -> list[Node]:
    import ray

    return [node["Resources"] for node in ray.nodes() if node["Alive"]]


def launchable_nodes() -> tuple[list[Node], int]:
    """The kinds of node that the autoscaler may start, and how many others it may start that declare nothing.

    Ray has no call for this, but `ray up` leaves the cluster's file on the head.
    """
    file = Path.home() / CLUSTER_FILE
    kinds = read_yaml(file, strict=False).get("available_node_types", {}).values() if file.exists() else []
    declared = [kind["resources"] for kind in kinds if kind.get("max_workers") and "CPU" in kind.get("resources", {})]
    return declared, sum(kind.get("max_workers", 0) for kind in kinds if "CPU" not in kind.get("resources", {}))
