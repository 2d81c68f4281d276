"""`python -m symgen` runs the command line."""

import sys

if __name__ == "__main__":
    if not sys.flags.safe_path:
        del sys.path[0]  # the current folder holds the user's data, and nothing is imported from it
    from symgen.cli import main

    main()
