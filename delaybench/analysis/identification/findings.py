"""All that was measured, as a delay profile in which each value is marked measured or assumed."""

from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from delaybench import config
from delaybench.analysis.identification.cameras import CameraAge, measure_cameras
from delaybench.analysis.identification.distribution import discrete, summary
from delaybench.analysis.identification.latency import Latency, logged_latency
from delaybench.analysis.identification.mechanical import Mechanical, measure_lag
from delaybench.analysis.logs.log import Log
from delaybench.delays import twin
from delaybench.delays.profile import SLOW_REPLY_QUANTILE, Profile
from delaybench.delays.quantity import MAX_MS

FINDINGS_VERSION = 1


@dataclass(frozen=True, kw_only=True)
class Findings:
    mechanical: Mechanical
    cameras: dict[str, CameraAge] = field(default_factory=dict)
    latency: Latency = field(default_factory=lambda: Latency(reason="no --policy was given"))
    no_cameras: str = "no log with frame timestamps was given"  # why, if `cameras` is empty

    @property
    def measured_cameras(self) -> dict[str, np.ndarray]:
        return {name: camera.ages_ms for name, camera in self.cameras.items() if camera.ages_ms is not None}

    def as_json(self) -> dict[str, Any]:
        """Measurements only: what is not measurable is null, with its reason."""
        mechanical, latency = asdict(self.mechanical), self.latency
        del mechanical["notes"]
        inference: dict[str, Any] = {"latency_ms": None, "cold_start_ms": latency.cold_start_ms}
        if latency.warm_ms is not None:
            inference |= {"latency_ms": round(float(latency.warm_ms.mean()), 2), **summary(latency.warm_ms)}
            inference |= {"calls": len(latency.warm_ms), "cold_calls": latency.cold_calls}
        cameras: dict[str, Any] = {}
        for name, camera in self.cameras.items():
            cameras[name] = {"age_ms": None, "reason": camera.reason}
            if camera.ages_ms is not None:
                mean_ms = round(float(camera.ages_ms.mean()), 2)
                cameras[name] |= {"age_ms" if camera.absolute else "age_above_freshest_ms": mean_ms}
                cameras[name] |= {**summary(camera.ages_ms), "drop_rate": camera.drop_rate}
                if not camera.absolute:
                    cameras[name]["reason"] = "its clock is not the log's, so ages count from the freshest read"
        absolute = [camera["age_ms"] for camera in cameras.values() if camera["age_ms"] is not None]
        return {
            "version": FINDINGS_VERSION,
            "lag_ms": mechanical.pop("lag_ms"),
            "joints": mechanical.pop("joints"),
            **mechanical,
            "latency_ms": inference["latency_ms"],
            "inference": inference | {"reason": latency.reason},
            "camera_age_ms": round(float(np.mean(absolute)), 2) if absolute else None,
            "camera_reason": None if cameras else self.no_cameras,
            "cameras": cameras,
        }


def identify_log(log: Log) -> Findings:
    why = "has no capture.<camera> columns"
    if log.clock == "synthetic":
        why = "has synthetic timestamps (row number over rate), which say nothing of camera age"
    return Findings(
        mechanical=measure_lag(log),
        cameras=measure_cameras(log),
        latency=logged_latency(log),
        no_cameras=f"the log {why}",
    )


def build_profile(findings: Findings, base: Profile, description: str) -> tuple[Profile, list[str]]:
    """The profile, with what was not measured taken from `base`; and notes on what had to be changed."""
    table: dict[str, Any] = base.as_table() | {"description": description, "drift": {}}
    marks = dict.fromkeys(
        ("inference.latency_ms", "mechanical.lag_ms", "mechanical.lowpass_share", "camera.age_ms", "camera.drop_rate"),
        "assumed",
    )
    notes: list[str] = []
    _add_latency(findings.latency, table, marks)
    _add_lag(findings.mechanical, table, marks, notes)
    _add_cameras(findings, table, marks, notes)
    if "measured" not in marks.values():
        notes.append("Nothing measured went into the profile: every value in it is assumed.")
    return config.parse(Profile, table | {"provenance": marks}, "the measured profile"), notes


def _add_latency(latency: Latency, table: dict[str, Any], marks: dict[str, str]) -> None:
    if latency.warm_ms is not None:
        table["inference"] = {"latency_ms": discrete(np.minimum(latency.warm_ms, MAX_MS))}
        marks["inference.latency_ms"] = "measured"
        if latency.cold_start_ms is not None:
            table["inference"] |= {
                "cold_start_ms": min(latency.cold_start_ms, MAX_MS),
                "cold_calls": latency.cold_calls,
            }
    if "cold_start_ms" in table["inference"]:
        marks["inference.cold_start_ms"] = marks["inference.latency_ms"]


def _add_lag(mechanical: Mechanical, table: dict[str, Any], marks: dict[str, str], notes: list[str]) -> None:
    if mechanical.lag_ms is None:
        marks |= {f"mechanical.{key}": "assumed" for key in table["mechanical"]}
        return
    # A log does not show how the lag jitters, so the profile has none.
    table["mechanical"] = {"lowpass_share": table["mechanical"]["lowpass_share"]}
    table["mechanical"]["lag_ms"] = max(round(mechanical.lag_ms, 1), twin.LEAST_LAG_MS)
    if mechanical.lag_ms < twin.LEAST_LAG_MS - 0.5:
        notes.append(
            f"The measured lag, {mechanical.lag_ms:.1f} ms, is less than the simulated rig can have. The profile "
            f"holds that rig's least lag, {twin.LEAST_LAG_MS:g} ms, marked as assumed."
        )
        return
    marks["mechanical.lag_ms"] = "measured"
    if mechanical.lowpass_ms is not None:
        table["mechanical"]["lowpass_share"] = twin.lowpass_share(mechanical.lag_ms, mechanical.lowpass_ms)
        marks["mechanical.lowpass_share"] = "measured"


def _add_cameras(findings: Findings, table: dict[str, Any], marks: dict[str, str], notes: list[str]) -> None:
    ages = findings.measured_cameras
    if ages:
        # `camera` stands for the rig's cameras that have no table, which are all if the names differ.
        drop_rate = round(float(np.mean([findings.cameras[name].drop_rate for name in ages])), 4)
        table["camera"] = {"age_ms": discrete(np.concatenate(list(ages.values()))), "drop_rate": drop_rate}
        table["cameras"] = {
            twin.camera_name(name): {"age_ms": discrete(ages_ms), "drop_rate": findings.cameras[name].drop_rate}
            for name, ages_ms in ages.items()
        }
    relative = [name for name in ages if not findings.cameras[name].absolute]
    for key in ["camera", *(f"cameras.{name}" for name in table["cameras"])]:
        marks[f"{key}.age_ms"] = marks[f"{key}.drop_rate"] = "measured" if ages else "assumed"
    if relative:
        for key in ["camera", *(f"cameras.{twin.camera_name(name)}" for name in relative)]:
            del marks[f"{key}.age_ms"]
            marks |= {f"{key}.age_ms.spread": "measured", f"{key}.age_ms.least": "assumed"}
        notes.append(
            f"The stamps of {', '.join(relative)} are on another clock than the log, so the age of the freshest "
            "frame is unknown. The profile assumes 0 ms for it; the true ages are higher."
        )


def advise(profile: Profile, dt_s: float, horizon: int) -> dict[str, Any]:
    """The composite delay d, and the longest s with which neither d nor a slow reply runs past the chunk."""
    delay = profile.delay_ticks(dt_s)
    longest = horizon - max(delay, profile.inference_ticks(dt_s, SLOW_REPLY_QUANTILE))
    return {
        "control_rate_hz": round(1 / dt_s, 2),
        "horizon": horizon,
        "delay_ticks": delay,
        "execution_horizon": longest if longest >= max(horizon - longest, 1) else None,
    }
