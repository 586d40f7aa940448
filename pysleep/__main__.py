"""`python -m pysleep`, which is the form that torchrun needs."""

from pysleep.cli import run

if __name__ == "__main__":
    run()
