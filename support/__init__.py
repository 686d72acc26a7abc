"""What every layer uses: errors, limits, checked values, plugins and files."""

import time

IMPORTED_AT = time.time_ns()
"""Source that has changed since then may not be the code that this process runs."""
