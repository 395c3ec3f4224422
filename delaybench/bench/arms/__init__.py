"""Experiments on real arms: series of trials, their blinded order, and the rehearsal with its drills."""
