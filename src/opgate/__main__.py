import sys

from opgate.cli import main

sys.exit(main())
