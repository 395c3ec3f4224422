"""The one place that reads users' logs. Imports neither MuJoCo nor torch, and never writes."""
