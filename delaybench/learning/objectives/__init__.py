"""Objectives: how a policy is trained, where not by the plain flow-matching loss."""
