"""Why a robot jerks. Each test compares the log with itself, so it holds in any units."""
