"""`python -m avision_ros` is `avision`."""

import sys

from avision_ros.cli.main import main

sys.exit(main())
