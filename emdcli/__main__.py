import sys

from emdcli.cli import main

if __name__ == "__main__":
    sys.exit(main())
