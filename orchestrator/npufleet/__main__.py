"""`python -m npufleet` is `deploy`."""

import sys

from npufleet.cli import program

sys.exit(program())
