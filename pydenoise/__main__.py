import sys

from pydenoise.cli import main

sys.exit(main())
