"""Plots of fits, paths and solvers. Each draws on `ax`, or on new axes, and returns them."""

from .columns import plot_distributions, plot_shape
from .fits import plot_balance, plot_change_matrix, plot_log_ratios
from .solvers import plot_convergence, plot_path

__all__ = [
    "plot_balance",
    "plot_change_matrix",
    "plot_convergence",
    "plot_distributions",
    "plot_log_ratios",
    "plot_path",
    "plot_shape",
]
