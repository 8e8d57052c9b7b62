"""Keeps HPC clusters on AWS tagged, wired as declared and on approved versions, and reports failures."""

import gc

VERSION = "0.2.0"

# Imports and large replies make many objects and little cyclic garbage. At the default threshold, looking for it takes
# a tenth of a function's CPU time.
gc.set_threshold(200_000)
