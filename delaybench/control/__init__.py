"""The core that a user's robot, the benchmark and the real arms all run. It needs numpy alone, on Python 3.10."""
