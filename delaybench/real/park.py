"""Parks arms that a stop has left braked."""

from pathlib import Path

from delaybench.real.operator import Operator
from delaybench.real.rigfile import load_rig
from delaybench.real.station import Station


def park_rig(rig_path: Path, *, yes: bool) -> None:
    """Leaves the cameras alone: a fault of theirs may be what stopped the arms."""
    rig = load_rig(rig_path).model_copy(update={"cameras": {}})
    operator = Operator(yes=yes)
    with Station(rig).connected() as station:
        plan = "Both arms move slowly through the staging pose to the sleep pose. The grippers stay as they are."
        operator.confirm(plan + station.outside_note, station.hold)
        station.park()
