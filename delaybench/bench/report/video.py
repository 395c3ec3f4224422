"""Episodes side by side, each above a running plot of its commands' speed."""

import functools
from collections.abc import Sequence
from pathlib import Path

import imageio.v2 as imageio
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from delaybench.analysis.discontinuity import boundary_ticks
from delaybench.analysis.metrics import arm_positions
from delaybench.analysis.smoothness import joint_speed
from delaybench.bench.report.replay import EnvReplay, Replay
from delaybench.files import atomic
from delaybench.pages.figures import BOUNDARY_COLOUR, COMMAND_COLOUR
from delaybench.workers import run_jobs

_WIDTH, _HEIGHT, _PLOT_HEIGHT, _MARGIN = 384, 240, 80, 8
_END_PAUSE_TICKS = 20


def write_video(replays: Sequence[Replay | EnvReplay], path: Path, workers: int = 1) -> None:
    """An .mp4, or for that suffix a .gif."""
    _write(np.concatenate(_panels(replays, workers), axis=2), path, replays[0].dt_s)


def write_each(replays: Sequence[Replay | EnvReplay], folder: Path, workers: int = 1) -> list[Path]:
    """An .mp4 for each, all as long and to one scale, for a page to lay out."""
    paths = [folder / f"{number}.mp4" for number in range(len(replays))]
    for frames, path in zip(_panels(replays, workers), paths, strict=True):
        _write(frames, path, replays[0].dt_s)
    return paths


def _panels(replays: Sequence[Replay | EnvReplay], workers: int) -> list[np.ndarray]:
    ticks = max(len(replay.trace["chunk"]) for replay in replays)
    top_speed = max(_speed(replay).max() for replay in replays) or 1.0
    return list(run_jobs(functools.partial(_panel, ticks, top_speed), replays, workers))


def _write(frames: np.ndarray, path: Path, dt_s: float) -> None:
    frames = frames[np.minimum(np.arange(len(frames) + _END_PAUSE_TICKS), len(frames) - 1)]
    with atomic(path, keep_suffix=True) as scratch:
        if path.suffix.lower() == ".gif":
            _write_gif(frames, scratch, dt_s)
        else:
            imageio.mimwrite(scratch, list(frames), fps=round(1 / dt_s, 2), codec="libx264", quality=6)


def _write_gif(frames: np.ndarray, path: Path, dt_s: float) -> None:
    """Every third frame, as GIF counts in hundredths of a second; one palette, so that still parts are free."""
    palette = Image.fromarray(np.vstack([frames[len(frames) // 2], frames[-1]])).quantize(
        128, Image.Quantize.FASTOCTREE
    )
    first, *rest = (Image.fromarray(f).quantize(palette=palette, dither=Image.Dither.NONE) for f in frames[::3])
    first.save(path, save_all=True, append_images=rest, duration=round(3000 * dt_s), loop=0)


def _speed(replay: Replay | EnvReplay) -> np.ndarray:
    return np.r_[0, joint_speed(arm_positions(replay.trace, "action"), replay.dt_s)]


def _panel(ticks: int, top_speed: float, replay: Replay | EnvReplay) -> np.ndarray:
    """(ticks, height, width, 3); an episode that ends sooner stays on its last frame."""
    large, small = ImageFont.load_default(18), ImageFont.load_default(13)
    bottom = _HEIGHT + _PLOT_HEIGHT - _MARGIN
    xs = _MARGIN + np.arange(len(replay.trace["chunk"])) * (_WIDTH - 2 * _MARGIN) / ticks
    points = list(zip(xs, bottom - _speed(replay) / top_speed * (_PLOT_HEIGHT - 3 * _MARGIN), strict=True))
    boundaries, frames = boundary_ticks(replay.trace["chunk"]), []
    for tick, frame in enumerate(replay.frames((_HEIGHT, _WIDTH))):
        image = Image.new("RGB", (_WIDTH, _HEIGHT + _PLOT_HEIGHT), "white")
        image.paste(Image.fromarray(frame[:, 1:-1]), (1, 0))
        draw = ImageDraw.Draw(image)
        ending = f": {replay.outcome}" if tick == len(xs) - 1 else ""
        draw.text((_WIDTH / 2, _MARGIN), replay.label + ending, fill="black", font=large, anchor="ma")
        draw.text((_MARGIN, _HEIGHT), "commanded speed; chunk boundaries in red", fill="#555555", font=small)
        for x in xs[boundaries[boundaries <= tick]]:
            draw.line([(x, _HEIGHT + 2 * _MARGIN), (x, bottom)], fill=BOUNDARY_COLOUR)
        draw.line(points[: tick + 1], fill=COMMAND_COLOUR, width=2)
        frames.append(np.asarray(image))
    return np.stack(frames)[np.minimum(np.arange(ticks), len(frames) - 1)]
