import os

import matplotlib.pyplot as plt
import pytest


def pytest_configure():
    """Give each worker one thread. With more, they spend their time waiting for each other."""
    for name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
        os.environ.setdefault(name, "1")


def pytest_addoption(parser):
    help_text = "rewrite the outputs that the manual shows, where they are out of date"
    parser.addoption("--refresh-outputs", action="store_true", help=help_text)


@pytest.fixture
def ax():
    plt.switch_backend("agg")
    figure, ax = plt.subplots()
    yield ax
    figure.canvas.draw()
    plt.close("all")
