"""A ROS 2 node around `Runtime`: docs/how-to/ros2.md. Only `node.py` and `process.py` import ROS."""
