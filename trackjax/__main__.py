"""`python -m trackjax` is the `trackjax` command."""

import sys

from trackjax.cli.main import main

sys.exit(main())
