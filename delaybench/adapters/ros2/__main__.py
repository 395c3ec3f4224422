"""python -m delaybench.adapters.ros2 --ros-args --params-file FILE"""

import sys

from delaybench import exits
from delaybench.errors import explain_missing_packages


def main() -> None:
    try:
        with explain_missing_packages():
            from delaybench.adapters.ros2.process import run

            run(sys.argv)
    except (Exception, KeyboardInterrupt) as error:
        sys.exit(exits.report(error))


if __name__ == "__main__":
    main()
