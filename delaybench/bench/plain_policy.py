"""A function from one observation to one chunk, as a policy that an experiment can ask in batches."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from delaybench.bench.evaluation import Evaluation
from delaybench.bench.testbeds import SimulatedTestbed
from delaybench.control.asking import MAX_HORIZON
from delaybench.control.parts import Ask
from delaybench.control.policy import PolicySpec, Request, as_chunks, raised
from delaybench.control.requests import compose
from delaybench.errors import DelaybenchError


class PlainPolicy:
    """`given` is a callable, or an object with openpi's `infer`. Its first chunk tells H."""

    def __init__(self, given: Any, evaluation: Evaluation, testbed: SimulatedTestbed) -> None:
        self.given, self._testbed, name = given, testbed, f"The policy '{evaluation.policy}'"
        self.spec = PolicySpec(obs=evaluation.obs, takes_prefix=False)
        request, joints = self._first_request(evaluation), len(testbed.embodiment.joints)
        try:
            shape = self._chunk(request, 0).shape
        except (Exception, SystemExit) as error:
            raise DelaybenchError(f"{name} gave no chunk for its first observation: {raised(error)}") from error
        if shape[1:] != (joints,) or not 1 <= shape[0] <= MAX_HORIZON:
            raise DelaybenchError(f"{name} returned shape {shape}, not 1 to {MAX_HORIZON} rows of {joints} joints.")
        if evaluation.horizon not in (None, shape[0]):
            raise DelaybenchError(f"{name} has a horizon of {shape[0]}. Leave --horizon out.")
        self.spec = PolicySpec(obs=evaluation.obs, takes_prefix=False, horizon=shape[0])

    def predict(self, request: Request) -> np.ndarray:
        return np.array([self._chunk(request, row) for row in range(len(request))])

    def _chunk(self, request: Request, row: int) -> np.ndarray:
        reply = getattr(self.given, "infer", self.given)(self._testbed.own_observation(request, row))
        chunk = as_chunks(reply["actions"] if isinstance(reply, Mapping) else reply)
        return chunk[0] if chunk.ndim == 3 and len(chunk) == 1 else chunk

    def _first_request(self, evaluation: Evaluation) -> Request:
        robot, row = self._testbed.robot(1, self._testbed.suited(self.spec, evaluation.policy), 1), np.zeros(1, int)
        try:
            robot.reset(evaluation.episode_ids(0, 1))
            seen, prompts = robot.observe(row), np.array([robot.prompt(0)], object)
        finally:
            robot.close()
        return compose([Ask()], seen, ticks=row, prompts=prompts, seeds=row.astype(np.uint64), horizon=1, sampler="")
