"""A rig without a robot: the real driver and camera code, against simulated controllers and a recording."""
