"""The core that a user's robot, the benchmark and the real arms all run. It needs only numpy and daqp, on Python 3.10."""
