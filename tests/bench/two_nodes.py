"""Starts a Ray node for each of two scratch folders, prints the address, and waits. Only the second claims a GPU."""

import os
import sys

from ray.cluster_utils import Cluster

cluster = Cluster()
for gpus, folder in enumerate(sys.argv[1:]):
    os.environ["TMPDIR"] = folder
    os.chdir(folder)
    head = {} if gpus else {"include_dashboard": False, "no_monitor": True}
    cluster.add_node(num_cpus=1, num_gpus=gpus, node_ip_address="127.0.0.1", object_store_memory=10**8, **head)
print(cluster.address, flush=True)
sys.stdin.read()
