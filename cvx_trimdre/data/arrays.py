"""Names for the array types that annotations use."""

from collections.abc import Hashable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Indices: TypeAlias = NDArray[np.intp]
Mask: TypeAlias = NDArray[np.bool_]

#: Labels of columns, where the input has any.
Names: TypeAlias = tuple[Hashable, ...] | None
#: A list, an array, a data frame, a sparse matrix or `QuadraticFeatures`.
Rows: TypeAlias = Any
