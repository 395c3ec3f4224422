"""Serves a LeRobot checkpoint. Run it in LeRobot's environment: python -m delaybench.remote.lerobot_bridge.

Beside LeRobot's own dependencies it needs only msgpack and websockets, so it imports no other part of the
command line, and reads its arguments with argparse.
"""

import argparse
import logging
import math
import sys

from delaybench import exits
from delaybench.remote.lerobot_policy import LeRobotPolicy
from delaybench.remote.options import DEFAULT_PORT, LOOPBACK, MAX_IMAGE_SIDE
from delaybench.remote.server import check_host, serve_until_interrupted, serving

logger = logging.getLogger("delaybench.remote.lerobot_bridge")


def main() -> None:
    parser = argparse.ArgumentParser(description="Serve a LeRobot checkpoint in openpi's websocket protocol.")
    parser.add_argument("checkpoint", help="a pretrained_model folder, or a Hub repository")
    parser.add_argument(
        "--camera", action="append", default=[], metavar="ITS=ROBOTS", help="such as top=cam_high; repeatable"
    )
    parser.add_argument("--image-size", type=int, nargs=2, metavar=("H", "W"), help="of its training data's frames")
    parser.add_argument("--device", help="such as cpu or cuda; default: its config's, if that is present")
    parser.add_argument("--fps", type=float, help="the rate of its training data; default: the robot's")
    parser.add_argument("--host", default=LOOPBACK, help="0.0.0.0 lets other machines in")
    parser.add_argument("--allow-anyone", action="store_true", help="let other machines in although no key is set")
    parser.add_argument("--port", type=int, default=DEFAULT_PORT, help="0 takes any free one")
    arguments = parser.parse_args()
    if not all("=" in pair for pair in arguments.camera):
        parser.error("give --camera as ITS=ROBOTS, such as top=cam_high")
    if arguments.fps is not None and not 0 < arguments.fps < math.inf:
        parser.error("--fps must be above 0")
    if not all(1 <= side <= MAX_IMAGE_SIDE for side in arguments.image_size or ()):
        parser.error(f"--image-size must be 1 to {MAX_IMAGE_SIDE} pixels a side")
    logging.basicConfig(format="%(message)s")
    logging.getLogger("delaybench").setLevel(logging.INFO)
    try:
        host, allow_anyone = arguments.host, arguments.allow_anyone
        check_host(host, allow_anyone)
        policy = LeRobotPolicy(
            arguments.checkpoint,
            cameras=dict(pair.split("=", 1) for pair in arguments.camera),
            image_size=arguments.image_size and tuple(arguments.image_size),
            device=arguments.device,
            fps=arguments.fps,
        )
        policy.warm_up()
        logger.info("Loaded: %s", policy.spec)
        identity = f"lerobot:{arguments.checkpoint}"
        server = serving(policy, host, arguments.port, batches=False, identity=identity, allow_anyone=allow_anyone)
        serve_until_interrupted(server)
    except (Exception, KeyboardInterrupt) as error:
        sys.exit(exits.report(error))


if __name__ == "__main__":
    main()
