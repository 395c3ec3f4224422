"""What runs on a user's robot, and in the benchmark. It needs only numpy and daqp, on Python 3.10."""
