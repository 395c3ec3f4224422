"""Draws the README's clip: one policy in one scene, run by `naive` and by `smooth`.

python benchmarks/clip.py

It prints how often each succeeds in 100 scenes. Of the scenes in which `naive` fails, it shows the one with the
median jerk.
"""

import tempfile
from pathlib import Path

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

import delaybench
from delaybench.analysis.metrics import arm_positions
from delaybench.analysis.smoothness import joint_speed
from delaybench.bench.report.replay import Replay, of_recording

OUT = Path(__file__).resolve().parents[1] / "docs" / "clip.gif"
PANELS = {"naive": ("Plain chunk switching", "#c8372d"), "smooth": ("With delaybench's Runtime", "#1f5fa8")}
WIDTH, HEIGHT = 420, 340  # of a panel
SCENE = (230, 408)  # the part of a larger picture that holds the arms
DRAWN, CROP = (300, 532), np.s_[24:254, 62:470]
END_PAUSE_MS = 1500


def typical_replays(folder: str) -> list[Replay]:
    frame = delaybench.evaluate(
        "TrayCarry", "TrayCarry-base", list(PANELS), 250, episodes=100, execution_horizon=15, out=folder
    )
    print(frame.groupby("method")[["success", "measured_rms_jerk"]].mean())
    failed = frame[(frame["method"] == "naive") & ~frame["success"]]
    episode = failed.sort_values("measured_rms_jerk")["episode"].iloc[len(failed) // 2]
    chosen = frame[frame["episode"] == episode].set_index("method")
    print(chosen[["episode", "outcome", "measured_rms_jerk"]])
    return [of_recording(Path(chosen["out"][method]), episode) for method in PANELS]


def panel(replay: Replay, speed: np.ndarray, ticks: int, top_speed: float) -> np.ndarray:
    """(ticks, height, width, 3): the scene above its speed so far. An episode that ends sooner stays on its end."""
    title, colour = PANELS[replay.label]
    figure = Figure((WIDTH / 100, HEIGHT / 100), dpi=100)
    canvas = FigureCanvasAgg(figure)
    figure.text(0.5, 0.945, title, color=colour, size=13, weight="bold", ha="center")
    figure.text(0.02, 0.195, "Speed of the joints", color="#444444", size=9)
    ending = figure.text(0.98, 0.195, "", color=colour, size=9, weight="bold", ha="right")
    axes = figure.add_axes((0.02, 0.02, 0.96, 0.165), xlim=(0, ticks), ylim=(0, 1.05 * top_speed), xticks=[], yticks=[])
    axes.spines[["top", "right", "left"]].set_visible(False)
    (line,) = axes.plot([], [], color=colour, linewidth=1.6)
    frames, left = [], (WIDTH - SCENE[1]) // 2
    for tick, scene in enumerate(replay.frames(DRAWN)):
        line.set_data(np.arange(tick), speed[:tick])
        ending.set_text(replay.outcome.capitalize() if tick == len(speed) else "")
        canvas.draw()
        frames.append(np.array(canvas.buffer_rgba())[..., :3])
        frames[-1][28 : 28 + SCENE[0], left : left + SCENE[1]] = scene[CROP]
    return np.stack(frames)[np.minimum(np.arange(ticks), len(frames) - 1)]


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        replays = typical_replays(folder)
    speeds = [joint_speed(arm_positions(replay.trace, "state"), replay.dt_s) for replay in replays]
    ticks, top_speed = max(map(len, speeds)) + 1, max(map(np.max, speeds))
    frames = np.concatenate([panel(*pair, ticks, top_speed) for pair in zip(replays, speeds, strict=True)], axis=2)
    palette = Image.fromarray(frames[-1]).quantize(128, Image.Quantize.FASTOCTREE)
    first, *rest = (Image.fromarray(frame).quantize(palette=palette, dither=Image.Dither.NONE) for frame in frames)
    # Every tick is shown, or the shaking would be lost. A GIF counts in hundredths of a second.
    durations_ms = 10 * np.diff(np.round(np.arange(ticks) * replays[0].dt_s * 100))
    first.save(OUT, save_all=True, append_images=rest, duration=[*durations_ms, END_PAUSE_MS], loop=0)


if __name__ == "__main__":
    main()
