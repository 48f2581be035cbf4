"""`python -m relightlab` is the `relightlab` command."""

from relightlab.cli import main

if __name__ == "__main__":
    main()
