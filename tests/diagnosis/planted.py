"""Small logs in which a fault of a known size is planted by hand."""

import numpy as np
import pandas as pd

from delaybench import Runtime, score

DT_S = 1 / 30


def path(ticks, joints=6):
    """(..., joints): a smooth motion of about 0.02 rad a tick."""
    time_s, joint = np.asarray(ticks)[..., None] * DT_S, np.arange(joints)
    return 0.25 * np.sin((1.1 + 0.07 * joint) * time_s + joint) + 0.04 * np.sin(3.7 * time_s + 2 * joint)


def chunks(lengths):
    return np.repeat(np.arange(len(lengths)), lengths)


def first_rows(chunk):
    return (np.flatnonzero(np.diff(chunk)) + 1).tolist()


def planned(chunk, shift=0, offset=0.0, noise=0.0, joints=6, seed=0):
    """Each chunk is `shift` ticks further along the path, and `offset` away from it."""
    rng = np.random.default_rng(seed)
    commands = path(np.arange(len(chunk)) + shift * chunk, joints)
    return commands + rng.normal(0, offset, (chunk.max() + 1, joints))[chunk] + rng.normal(0, noise, commands.shape)


def table(commands, extra_s=0.0, dt_s=DT_S, states=None, **columns):
    """With a measured clock. `extra_s` is added to the time before each row."""
    steps_s = dt_s * np.random.default_rng(1).normal(1, 0.005, len(commands)) + extra_s
    frame = pd.DataFrame({"timestamp": np.cumsum(steps_s) - steps_s[0], **columns})
    for prefix, values in (("action", commands), ("state", states)):
        if values is not None:
            frame[[f"{prefix}.j{i}" for i in range(values.shape[1])]] = values
    return frame


def at_boundaries(chunk, seconds):
    return seconds * (np.diff(chunk, prepend=0) > 0)


def figures(frame, **options):
    return {found.cause: found.figures for found in score(frame, **options).diagnoses}


def tapping(ticks):
    """The path, with a dip of 0.05 in one joint at every odd second."""
    since_s = np.asarray(ticks) * DT_S % 2 - 1
    return path(ticks) - np.outer(0.05 * np.exp(-0.5 * (since_s / 0.08) ** 2), np.arange(6) == 2)


def run_logged(log, policy, latency_ms=150, **keywords):
    """What the runtime sends in 10 s, once a first chunk has come. `policy` is given the ticks since then."""
    state, sent = policy(0)[0], []
    with Runtime(policy, 30, latency_ms=latency_ms, log=log, actions="positions", max_speed=99, **keywords) as runtime:
        for _ in range(300):
            state = runtime.step(len(sent), state)
            sent += [state] * bool(sent or runtime.chunk >= 0)
    return np.array(sent)
