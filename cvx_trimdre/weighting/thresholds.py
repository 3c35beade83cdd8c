"""The few numbers that many rules share. Every count of rows is one of people: see `Table`."""

#: A table has dozens of things to test, and a clean one should seldom fail any test.
SIGNIFICANCE = 1e-3
#: So small a share of the rows moves no mean by more than chance does in most studies.
NEGLIGIBLE_SHARE = 0.01
#: Fewer rows say next to nothing of their own spread, and chance may leave them all to one sample.
#: It is the usual least number of cases for a share's normal approximation.
FEW_ROWS = 10
#: With fewer effective rows, a mean's normal approximation gives intervals that are too short.
LEAST_ROWS = 20
#: Fewer rows show no distribution's shape or tails.
SHAPE_ROWS = 30
#: A draw of so many rows gives quantiles, a rough fit, or the strength of a ridge.
ROUGH_ROWS = 10_000
#: A draw of so many shows a term that moves the log ratio by 0.05.
DRAWN_ROWS = 20_000
#: An estimate searches more rows of each sample, since a term that it misses is a bias.
ESTIMATE_ROWS = 60_000
#: The tolerance of a solve of which only a direction or a support is used.
ROUGH_TOL = 1e-5
#: A step that gains less deviance than this leaves a small part of a standard error to go.
LEAST_GAIN = 1.0
#: Newton's method and EM need under ten steps as a rule, and a few dozen on nearly separable or
#: nearly empty columns.
MAX_STEPS = 100
#: A row's leverage is under 1 but for rounding, and for what an approximate Hessian leaves out.
MAX_LEVERAGE = 0.99
#: Features fit the only row or cluster of a level exactly, and leaving it out would move their
#: coefficients without bound. Holding its leverage to this keeps that from spilling over.
LEVEL_LEVERAGE = 0.5
#: Beyond this many features, inverting an m × m matrix could take longer than the fit.
MAX_FEATURES = 3000
#: Of rare levels or of basis functions, so many are multiplied in pairs, which bounds that cost.
MAX_PAIRED = 400
#: Scores that differ by less are equal, but for the rounding of sums in single precision.
TIE = 1e-3
#: A ridge of this multiple of the data's own curvature leaves a hundredth of any difference.
STRONGEST = 100.0
