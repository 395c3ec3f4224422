"""A splice of your own, and a whole method around it. From this folder, with nothing to install:

delaybench eval --task Handover --policy own_policy:make --method own_method:Rebased   # in place of smooth's splice
delaybench eval --task Handover --policy own_policy:make --method own_method:Plain
"""

import numpy as np

from delaybench import Method
from delaybench.control.parts import Arrival, Splice
from delaybench.control.schedules import Schedule


class Rebased(Splice):
    """Moves the new chunk so that it starts where the old plan would have been."""

    def join(self, arrival: Arrival) -> np.ndarray:
        return arrival.coming + self.plan.commands(arrival.start, 1) - arrival.coming[0]


class Plain(Method):
    schedule = Schedule(interval_s=1.0)
    splice = Rebased()
