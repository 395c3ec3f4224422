"""The batched loop of an experiment, in simulation and on real arms, and its records."""
