"""Density ratio estimators with scikit-learn's interface."""

from os import PathLike

from ..model_file.saving import ModelFileError, load_model
from ..weighting.diagnostics.summary import Summary
from ..weighting.settings import RobustSettings
from .rbf import RBFFeatures
from .robust import RobustDensityRatio
from .trimmed import TrimmedDensityRatio

__all__ = [
    "ModelFileError",
    "RBFFeatures",
    "RobustDensityRatio",
    "Summary",
    "TrimmedDensityRatio",
    "load",
]


def load(path: str | PathLike[str]) -> RobustDensityRatio | TrimmedDensityRatio:
    """Read a model that an estimator's `save` wrote.

    Its predictions, coefficients and summary are those of the model that was saved. It has no
    figure for each fitted row, such as `denominator_weights_`, and those of `solution_` are empty.

    Parameters
    ----------
    path : str or path-like

    Returns
    -------
    RobustDensityRatio or TrimmedDensityRatio

    Raises
    ------
    ModelFileError
        If the file is not a saved model, is damaged, or is of a newer version of the format.
    """
    record = load_model(path)
    if isinstance(record.settings, RobustSettings):
        return RobustDensityRatio.from_record(record)
    return TrimmedDensityRatio.from_record(record)
