"""Measures a robot's three delays. Imports neither MuJoCo nor torch."""
