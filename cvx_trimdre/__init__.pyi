"""The public names. `__init__.py` imports each on its first use."""

from . import datasets as datasets
from . import inference as inference
from . import plots as plots
from . import testing as testing
from .cross_validation import cross_validate_solvers as cross_validate_solvers
from .data.matrices.quadratic import QuadraticFeatures as QuadraticFeatures
from .data.memory import ProblemTooLargeError as ProblemTooLargeError
from .errors import ConvergenceError as ConvergenceError
from .errors import InfeasibleProblemError as InfeasibleProblemError
from .errors import OverlapWarning as OverlapWarning
from .errors import UnboundedProblemError as UnboundedProblemError
from .estimators import ModelFileError as ModelFileError
from .estimators import RBFFeatures as RBFFeatures
from .estimators import RobustDensityRatio as RobustDensityRatio
from .estimators import TrimmedDensityRatio as TrimmedDensityRatio
from .estimators import load as load
from .inference import InsufficientDataError as InsufficientDataError
from .inference import compare_networks as compare_networks
from .inference import compare_samples as compare_samples
from .inference import estimate_effect as estimate_effect
from .inference import estimate_mean as estimate_mean
from .loss import trimmed_loss as trimmed_loss
from .penalties import L1 as L1
from .penalties import ElasticNet as ElasticNet
from .penalties import GroupLasso as GroupLasso
from .penalties import Penalty as Penalty
from .penalties import SquaredL2 as SquaredL2
from .problem import Problem as Problem
from .solution import Solution as Solution
from .solvers.algorithm1 import solve_algorithm1 as solve_algorithm1
from .solvers.automatic import solve as solve
from .solvers.certification import certify as certify
from .solvers.newton.solver import solve_newton as solve_newton
from .solvers.path.solver import SolutionPath as SolutionPath
from .solvers.path.solver import solve_path as solve_path
from .solvers.reference.model import build_model as build_model
from .solvers.reference.solver import solve_reference as solve_reference
from .solvers.subgradient.solver import solve_subgradient as solve_subgradient
from .tables.margins import Margins as Margins
from .weighting.plan import Plan as Plan

__version__: str
