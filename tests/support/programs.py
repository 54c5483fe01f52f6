import os

import pytest


def missing(reason):
    """Skip for want of a program or a model. CI installs those, so there it fails."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)
