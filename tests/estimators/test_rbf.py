import pytest
from sklearn.utils import estimator_checks as checks

from cvx_trimdre import RBFFeatures


@pytest.mark.parametrize(
    "check",
    [
        checks.check_get_feature_names_out_error,
        checks.check_transformer_get_feature_names_out,
        checks.check_transformer_get_feature_names_out_pandas,
        checks.check_set_output_transform,
    ],
)
def test_feature_names_pass_scikit_learns_checks(check):
    check("RBFFeatures", RBFFeatures())


def test_the_features_are_numbered():
    assert RBFFeatures().fit([[0], [1]]).get_feature_names_out().tolist() == ["rbf0", "rbf1"]
