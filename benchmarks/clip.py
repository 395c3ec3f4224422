"""The README's clip: the first episode of each method in a finished run.

python benchmarks/clip.py runs/quick docs/clip.gif
"""

import sys
from pathlib import Path

from delaybench.bench.report.comparison import group_results
from delaybench.bench.report.replay import of_recording
from delaybench.bench.report.video import write_video
from delaybench.bench.storage import find_results

if __name__ == "__main__":
    group = group_results(find_results(Path(sys.argv[1])))[0]
    write_video([of_recording(result.folder, 0) for result in group.results], Path(sys.argv[2]))
