"""Samplers: how a chunk is drawn from a trained network."""
