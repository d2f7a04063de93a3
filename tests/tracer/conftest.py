from importlib.metadata import version

import pytest

TORCH = tuple(int(part) for part in version("torch").split(".")[:2])


@pytest.fixture
def torch_version():
    return TORCH


@pytest.fixture
def needs_torch():
    def check(*least):
        if least > TORCH:
            pytest.skip(f"needs torch {'.'.join(map(str, least))}")

    return check
