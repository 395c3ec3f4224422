"""Names that the import and the export share."""

from pathlib import Path

IMAGES = "observation.images."
SCENE = "observation.environment_state"
# Not under `observation.`, where LeRobot's policies would take it for an input.
CAPTURE = "capture_s"
# Says which simulated task a dataset shows, and how it was made.
ORIGIN = Path("meta/delaybench.json")
