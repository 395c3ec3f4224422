"""The names by which recipes give the parts that run in the control loop."""

from delaybench.control.compensations import LagLead, LowPass
from delaybench.control.early import Early
from delaybench.control.parts import Compensation, Part
from delaybench.control.schedules import Blocking, Continuous, Schedule, Threshold
from delaybench.control.smooth import Smooth
from delaybench.control.splices import Blend, Ensemble, Fade, Switch
from delaybench.methods.correction import Correction
from delaybench.methods.lerobot_engines import Refill, Stepwise

PARTS: dict[str, dict[str, type[Part]]] = {
    "schedule": {
        "every": Schedule,
        "blocking": Blocking,
        "threshold": Threshold,
        "refill": Refill,
        "continuous": Continuous,
        "early": Early,
    },
    "splice": {
        "switch": Switch,
        "blend": Blend,
        "fade": Fade,
        "ensemble": Ensemble,
        "stepwise": Stepwise,
        "smooth": Smooth,
    },
    "compensation": {"none": Compensation, "low-pass": LowPass, "correction": Correction, "lag-lead": LagLead},
}
