"""`python -m npufleet` is `deploy`."""

import sys

from npufleet.cli import main

sys.exit(main())
