import sys

import pytest


@pytest.fixture(autouse=True)
def seeded(request):
    """For the tests that use PyTorch. A file may set SEED."""
    if torch := sys.modules.get("torch"):
        torch.manual_seed(getattr(request.module, "SEED", 0))
