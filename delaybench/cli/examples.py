"""`delaybench examples`."""

import shutil

from delaybench import content


def examples() -> None:
    """Copy the sample log and the example scripts into the folder examples/, where the tutorials look for them.

    A file that is already there is left as it is.

    Examples:
        delaybench examples
        delaybench score examples/synthetic_log.csv
    """
    for source in (content.ROOT / "examples").rglob("*"):
        target = source.relative_to(content.ROOT)
        if source.is_file() and source.suffix != ".pyc" and not target.exists():
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source, target)
    print("The examples are in examples/.")
