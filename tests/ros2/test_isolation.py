import socket

import pytest
from ros2.isolation import exposure


@pytest.mark.parametrize(("interfaces", "cause"), [(["lo", "eth0"], "eth0"), (["lo"], "not the network namespace")])
def test_ros_is_not_started_outside_its_namespace(interfaces, cause, monkeypatch):
    monkeypatch.setattr(socket, "if_nameindex", lambda: list(enumerate(interfaces)))
    monkeypatch.delenv("DELAYBENCH_ROS_NAMESPACE", raising=False)
    assert cause in exposure()
