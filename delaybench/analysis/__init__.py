"""From logs and traces to scores, delays and causes. Imports neither MuJoCo nor torch."""
