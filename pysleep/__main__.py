"""`python -m pysleep`, which is the form that torchrun needs."""

import sys

from pysleep.cli import main

if __name__ == "__main__":
    sys.exit(main())
