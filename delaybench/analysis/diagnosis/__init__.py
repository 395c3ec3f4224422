"""Scores any log of commands, and says why the robot jerks. Imports neither MuJoCo nor torch."""
