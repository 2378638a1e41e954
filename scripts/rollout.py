"""The main job; the same as `optloom rollout`."""

import sys

from optloom.rollout.cli import main

if __name__ == "__main__":
    sys.exit(main(["rollout", *sys.argv[1:]]))
