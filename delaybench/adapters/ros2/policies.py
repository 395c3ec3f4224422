"""The policy that the parameters name, and what it is shown."""

from typing import Any

from delaybench.adapters.ros2.images import to_array
from delaybench.adapters.ros2.sensors import Reading
from delaybench.adapters.ros2.settings import Settings
from delaybench.errors import DelaybenchError
from delaybench.imports import import_policy
from delaybench.remote.options import is_server


def load_policy(settings: Settings) -> Any:
    try:
        if is_server(settings.policy):
            from delaybench.adapters.ros2.server import connect  # it needs more than the light install

            return connect(settings)
        if ":" not in settings.policy:
            raise DelaybenchError(f"'{settings.policy}' is neither module:name nor ws://HOST:PORT. Give one of those.")
        return import_policy(settings.policy)
    except DelaybenchError as error:
        raise DelaybenchError(f"policy: {error}") from error


def observation(reading: Reading, settings: Settings, *, predicts: bool) -> dict[str, Any]:
    """A policy that `predicts` from a `Request` has keys of its own."""
    state_key, images_key = ("agent_pos", "pixels") if predicts else (settings.state_key, "images")
    images = {name: to_array(message) for name, message in reading.images.items()}
    return {state_key: reading.positions, images_key: images, "prompt": settings.prompt}
