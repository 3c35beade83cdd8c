"""``python -m cvx_trimdre`` is the ``cvx-trimdre`` command."""

import sys

from .cli import main

sys.exit(main())
