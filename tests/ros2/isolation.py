"""ROS finds its peers by itself, and one might be a robot. So the tests start it only where it can find none."""

import os
import socket
from pathlib import Path


def exposure():
    """Why ROS may not be started here, if so."""
    if others := [name for _, name in socket.if_nameindex() if name != "lo"]:
        return f"there are network interfaces besides loopback: {', '.join(others)}"
    namespace = Path("/run/netns", os.environ.get("DELAYBENCH_ROS_NAMESPACE") or "?")
    if not (namespace.exists() and namespace.samefile("/proc/self/ns/net")):
        return "this is not the network namespace that the make target makes"
    if os.environ.get("ROS_AUTOMATIC_DISCOVERY_RANGE") != "LOCALHOST":
        return "ROS_AUTOMATIC_DISCOVERY_RANGE is not LOCALHOST"
    return None
