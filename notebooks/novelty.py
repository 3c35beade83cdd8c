"""The experiment of the paper's section 6.2, on scenes made from scikit-image's pictures."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from scipy.optimize import minimize
from skimage import color, data, feature, transform
from sklearn.svm import OneClassSVM

from cvx_trimdre import RBFFeatures, SquaredL2, TrimmedDensityRatio

Floats = NDArray[np.float64]

WINDOW, STRIDE, HEIGHT, WIDTH = 48, 8, 240, 320
#: Every scene has these objects, in other places.
FAMILIAR = ["face", "coins"]
SIZE = 80
#: The corners of the cells that an object may lie in, less a margin for jitter.
CELLS = [(top, left) for top in (16, 128) for left in (8, 112, 216)]


class Scenes(NamedTuple):
    """Four pictures, and the pixels of the first that are novel."""

    pictures: list[Floats]
    novel: NDArray[np.bool_]


def make_scenes(seed: int = 0, novelty: str = "bricks") -> Scenes:
    """Paste cut-outs on different parts of a photograph of gravel.

    Only the first scene has the `novelty`: "bricks", whose edges run one way like those of the
    paper's pencil, or "tower", which is mostly smooth sky.
    """
    random = np.random.default_rng(seed)
    cutouts = {
        "face": color.rgb2gray(data.astronaut())[50:190, 155:295],
        "coins": data.coins()[160:300, 10:150] / 255,
        "bricks": transform.rotate(data.brick(), 40)[176:336, 176:336],
        "tower": color.rgb2gray(data.rocket())[200:380, 0:180],
    }
    pictures, novel = [], np.zeros((HEIGHT, WIDTH), dtype=bool)
    for scene in range(4):
        top, left = random.integers(512 - HEIGHT), random.integers(512 - WIDTH)
        picture = data.gravel()[top : top + HEIGHT, left : left + WIDTH] / 255
        names = FAMILIAR + [novelty] * (scene == 0)
        for name, cell in zip(names, random.permutation(CELLS), strict=False):
            top, left = cell + random.integers(16, size=2)
            place = np.s_[top : top + SIZE, left : left + SIZE]
            picture[place] = transform.resize(cutouts[name], (SIZE, SIZE))
            novel[place] |= name == novelty
        pictures.append(picture)
    return Scenes(pictures, novel)


def windows(picture: NDArray, stride: int) -> NDArray:
    """Return the 48 × 48 windows, row by row."""
    views = sliding_window_view(picture, (WINDOW, WINDOW))[::stride, ::stride]
    return views.reshape(-1, WINDOW, WINDOW)


def samples(scenes: Scenes, stride: int = STRIDE) -> tuple[Floats, Floats, NDArray[np.bool_]]:
    """Return the 900 HOG features of the first picture's windows, and of the others'.

    The third result marks the first picture's windows that are over half novel.
    """
    p, *q = (
        np.array([feature.hog(x, cells_per_block=(2, 2)) for x in windows(picture, stride)])
        for picture in scenes.pictures
    )
    return p, np.vstack(q), windows(scenes.novel, stride).mean(axis=(1, 2)) > 0.5


def coverage(selected: NDArray[np.bool_]) -> Floats:
    """Return how many of the selected windows cover each pixel."""
    counts = np.zeros((HEIGHT, WIDTH))
    corners = np.mgrid[: HEIGHT - WINDOW + 1 : STRIDE, : WIDTH - WINDOW + 1 : STRIDE]
    for top, left in corners.reshape(2, -1).T[selected]:
        counts[top : top + WINDOW, left : left + WINDOW] += 1
    return counts


def trimmed(p: Floats, q: Floats, nu: float) -> TrimmedDensityRatio:
    """Fit the paper's estimator, with an RBF kernel on every numerator row."""
    return TrimmedDensityRatio(nu, SquaredL2(0.01), RBFFeatures(len(p))).fit_samples(p, q)


def one_class_scores(p: Floats) -> Floats:
    """Return how unusual a one-class SVM finds each row. It never sees the other pictures."""
    gamma = 0.5 / RBFFeatures(len(p)).fit(p).bandwidth_ ** 2
    return -OneClassSVM(nu=0.03, gamma=gamma).fit(p).decision_function(p)


def thresholded_scores(p: Floats, q: Floats, rho: float = 1.0, lam: float = 1e-3) -> Floats:
    """Return g at the numerator's rows, for the estimator of Smola, Song and Teo (2009).

    It minimises ``mean_p exp(−g) + mean_q ℓ(g) + lam·‖g‖²`` over the kernel's function space,
    with ``ℓ(g) = g − ρ − 1`` below ρ and ``−exp(ρ − g)`` beyond. That is not convex, so this is
    a local minimum, with no certificate.
    """
    kernel = RBFFeatures(len(p)).fit(p).transform
    values, vectors = np.linalg.eigh(kernel(p))
    basis = vectors[:, values > 1e-10] / np.sqrt(values[values > 1e-10])  # Makes ‖g‖ = ‖a‖.
    f_p, f_q = kernel(p) @ basis, kernel(q) @ basis

    def loss(a: Floats) -> tuple[float, Floats]:
        pull, excess = np.exp(-f_p @ a), f_q @ a - rho
        push = np.exp(-excess.clip(0))
        value = pull.mean() + (excess.clip(max=0) - push).mean() + lam * a @ a
        return value, push @ f_q / len(q) - pull @ f_p / len(p) + 2 * lam * a

    return f_p @ minimize(loss, np.zeros(basis.shape[1]), jac=True, method="L-BFGS-B").x
