"""Train or fine-tune a policy; the same as `optloom train`."""

import sys

from optloom.rollout.cli import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))
