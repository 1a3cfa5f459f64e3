"""`python serve.py MODEL` is `journeys serve MODEL`."""

import sys

from journeys.cli import main

if __name__ == "__main__":
    main(["serve", *sys.argv[1:]])
