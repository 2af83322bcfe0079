"""Progress bars, on standard error."""

import sys

from tqdm import tqdm

# Into a log file, a line now and then is enough.
LOG_SECONDS = 10


def progress_bar(name: str, total: int | None, unit: str, done: int = 0) -> tqdm:
    on_terminal = sys.stderr.isatty()
    return tqdm(
        desc=name,
        total=total,
        initial=done,
        unit=unit,
        dynamic_ncols=True,
        mininterval=0.1 if on_terminal else LOG_SECONDS,
    )
