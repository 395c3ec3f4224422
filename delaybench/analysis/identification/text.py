"""What `identify` prints, and the profile as it is written."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import tomli_w

from delaybench.analysis.logs.roles import describe_roles
from delaybench.delays.profile import Profile
from delaybench.delays.quantity import mean_ms


def profile_toml(profile: Profile, comments: Sequence[str]) -> str:
    table = {key: value for key, value in profile.as_table().items() if key != "drift" and value != {}}
    if "mechanical.jitter_period_s" not in profile.provenance:
        table["mechanical"] = profile.mechanical.model_dump(mode="json", exclude={"jitter_period_s"})
    lines = ("".join(c if c.isprintable() else " " for c in comment) for comment in comments)
    # Lists of numbers go on one line, so that each value stands above its weight.
    text = re.sub(r"\[\n([\d\s.,e-]+),\n\]", lambda found: f"[{' '.join(found[1].split())}]", tomli_w.dumps(table))
    return "".join(f"# {line}\n" for line in lines) + text


def describe(result: Mapping[str, Any], profile: Profile) -> str:
    """From the object that `--json` prints."""
    lines = [describe_roles(result["roles"]), ""] if result["roles"] else []
    lines += ["Mechanical lag", *_joint_lines(result["joints"])]
    if result["lag_ms"] is None:
        lines.append(_assumed(result["reason"], mean_ms(profile.mechanical.lag_ms)))
    else:
        lines.append(f"  Overall: {_lag(result).strip()}")
        lines.append(f"  It is the weighted median of: {', '.join(result['joints_used'])}.")
        if result["lowpass_ms"] is None:
            lines.append("  This motion does not tell dead time from low-pass.")

    lines += ["", "Inference latency"]
    if (inference := result["inference"])["latency_ms"] is None:
        lines.append(_assumed(inference["reason"], mean_ms(profile.inference.latency_ms)))
    else:
        lines.append(f"  {inference['latency_ms']:.1f} ms over {inference['calls']} calls; {_spread(inference)}")
        if inference["cold_start_ms"] is not None:
            calls = "call" if inference["cold_calls"] == 1 else f"{inference['cold_calls']} calls"
            lines.append(f"  Cold start: {inference['cold_start_ms']:.1f} ms for the first {calls}")

    lines += ["", "Camera age", *(_camera_line(name, camera) for name, camera in result["cameras"].items())]
    if not any("p50_ms" in camera for camera in result["cameras"].values()):
        lines.append(_assumed(result["camera_reason"] or "no camera has usable stamps", mean_ms(profile.camera.age_ms)))

    lines += ["", f"The three delays add up to {_advice(result)}"]
    if result["twin"]["delay_ticks"] != result["delay_ticks"]:
        lines.append(f"In the simulator, they add up to {_advice(result['twin'])}")
    lines += ["", *(f"Note: {note}" for note in result["notes"])] if result["notes"] else []
    lines += ["", f"Profile: {result['profile_path']}  (pass it as --delays)"] if "profile_path" in result else []
    lines += [f"{name.capitalize()}: {result[name]}" for name in ("figure", "recording") if result.get(name)]
    return "\n".join(lines)


def _joint_lines(joints: Mapping[str, Any]) -> list[str]:
    width, lines = max(map(len, joints), default=0), []
    for name, joint in joints.items():
        found = f"{'-':>7}     {joint['reason']}" if joint["lag_ms"] is None else _lag(joint)
        lines += [f"  {name:{width}}  {found}", *(f"  {'':{width + 14}}{note}" for note in joint["notes"])]
    return lines


def _lag(lag: Mapping[str, Any]) -> str:
    text = f"{lag['lag_ms']:7.1f} ms  (95%: {lag['interval_ms'][0]:.1f} to {lag['interval_ms'][1]:.1f})"
    if lag["lowpass_ms"] is None:
        return text
    return f"{text:36} dead time {lag['dead_time_ms']:.0f} ms, low-pass {lag['lowpass_ms']:.0f} ms"


def _camera_line(name: str, camera: Mapping[str, Any]) -> str:
    if "p50_ms" not in camera:
        return f"  {name}: not measurable: {camera['reason']}"
    if camera["age_ms"] is None:
        age = f"{camera['age_above_freshest_ms']:.1f} ms above the freshest read"
    else:
        age = f"{camera['age_ms']:.1f} ms"
    return f"  {name}: {age}; {_spread(camera)}; {camera['drop_rate']:.1%} of frames dropped"


def _spread(figures: Mapping[str, Any]) -> str:
    return f"median {figures['p50_ms']:.1f}, 5% to 95% {figures['p5_ms']:.1f} to {figures['p95_ms']:.1f}"


def _assumed(reason: str, value_ms: float) -> str:
    return f"  Not measurable: {reason}. The profile assumes {value_ms:.0f} ms."


def _advice(advice: Mapping[str, Any]) -> str:
    ticks, horizon, longest = advice["delay_ticks"], advice["horizon"], advice["execution_horizon"]
    total = f"{ticks} tick{'s' * (ticks != 1)} at {advice['control_rate_hz']:g} Hz."
    if longest is None:
        return f"{total}\nChunks of {horizon} actions run out before the next one is ready. Predict longer chunks."
    return f"{total}\nWith chunks of {horizon} actions at that rate, ask for a new one at least every {longest} ticks."
