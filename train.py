"""`python train.py CONFIG` is `journeys train CONFIG`."""

import sys

from journeys.cli import main

if __name__ == "__main__":
    main(["train", *sys.argv[1:]])
