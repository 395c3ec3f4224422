"""A conveyor whose speed nothing in an observation foretells."""

import numpy as np
from pydantic import Field

from delaybench import seeding
from delaybench.config import Settings
from delaybench.delays.ahead import Ahead
from delaybench.rig import DT_S
from delaybench.seeding import EpisodeId
from delaybench.sim.world import World
from delaybench.tasks.task import Span

BELT_Z_M = 0.04


class BeltParameters(Settings):
    speed_m_s: Span
    change_every_s: float = Field(gt=0)


class Belt:
    """Moves the surface of the geom `belt` along +x, easing from one random speed to the next."""

    def __init__(self, parameters: BeltParameters, world: World) -> None:
        self._parameters, self._world = parameters, world
        self._surface_velocity = world.batch.expand("geom_surfacevel")[:, world.model.geom("belt").id]
        self._keys, self._phase = np.zeros(world.size, np.uint64), np.zeros(world.size)
        self._speeds = Ahead(self._drawn_speeds_m_s, (world.size,))

    def reset(self, row: int, episode: EpisodeId) -> None:
        self._keys[row], self._phase[row] = episode.key("belt"), episode.generator("belt/phase").random()
        self._speeds.reset(np.array([row]))

    def drive(self, rows: np.ndarray) -> None:
        self._surface_velocity[rows, 0] = self._speeds.at(rows, self._world.tick[rows])

    def _drawn_speeds_m_s(self, rows: np.ndarray, ticks: np.ndarray) -> np.ndarray:
        period, part = np.divmod(ticks * DT_S / self._parameters.change_every_s + self._phase[rows, None], 1)
        last, coming = seeding.uniform(self._keys[rows, None], np.stack([period, period + 1]))
        low, high = self._parameters.speed_m_s
        return low + (high - low) * (last + (coming - last) * part**2 * (3 - 2 * part))
