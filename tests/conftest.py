import matplotlib.pyplot as plt
import pytest


@pytest.fixture
def ax():
    plt.switch_backend("agg")
    figure, ax = plt.subplots()
    yield ax
    figure.canvas.draw()
    plt.close("all")
