"""Demonstrations from and to LeRobot datasets, without LeRobot installed."""
