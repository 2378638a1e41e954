"""Tuning scikit-learn models: three models with six or seven settings each, on four of its bundled data sets."""

import warnings
from dataclasses import dataclass
from functools import cache

from sklearn import datasets, ensemble, model_selection, neural_network, pipeline, preprocessing, svm

# A setting is (low, high, scale) or a list of options.
SETTINGS = {
    "boosting": {
        "learning_rate": (1e-3, 1.0, "log"),
        "max_iter": (5, 40, "integer"),
        "max_leaf_nodes": (2, 32, "integer"),
        "min_samples_leaf": (1, 60, "integer"),
        "l2_regularization": (1e-4, 100.0, "log"),
        "max_features": (0.1, 1.0, "real"),
    },
    "network": {
        "hidden_layer_sizes": (2, 64, "integer"),
        "activation": ["relu", "tanh", "logistic"],
        "alpha": (1e-6, 10.0, "log"),
        "learning_rate_init": (1e-4, 1.0, "log"),
        "batch_size": (32, 100, "integer"),
        "beta_1": (0.0, 0.99, "real"),
        "max_iter": (3, 25, "integer"),
    },
    "machine": {
        "C": (1e-3, 100.0, "log"),
        "gamma": (1e-4, 1.0, "log"),
        "kernel": ["rbf", "poly", "sigmoid"],
        "degree": (2, 5, "integer"),
        "coef0": (-1.0, 2.0, "real"),
        "tol": (1e-4, 0.5, "log"),
    },
}
_MODELS = {
    "boosting": (ensemble.HistGradientBoostingClassifier, ensemble.HistGradientBoostingRegressor),
    "network": (neural_network.MLPClassifier, neural_network.MLPRegressor),
    "machine": (svm.SVC, svm.SVR),
}
DATA = ("breast_cancer", "wine", "digits", "diabetes")
_MOST_ROWS = 500


@cache
def _split(name: str) -> list:
    x, y = getattr(datasets, f"load_{name}")(return_X_y=True)
    y = {"digits": y % 2, "diabetes": preprocessing.scale(y)}.get(name, y)
    return model_selection.train_test_split(x[:_MOST_ROWS], y[:_MOST_ROWS], test_size=0.4, random_state=0)


@dataclass(frozen=True)
class HeldOutLoss:
    """The squared error of a regression, or a classifier's mean hinge loss or log loss, on rows that it did not see."""

    model: str
    data: str

    def __call__(self, settings: dict) -> float:
        from sklearn import metrics

        x, test_x, y, test_y = _split(self.data)
        regression, machine = self.data == "diabetes", self.model == "machine"
        fixed = {"max_iter": 20_000} if machine else {"random_state": 0}
        fixed |= {"max_bins": 32} if self.model == "boosting" else {}
        model = pipeline.make_pipeline(
            preprocessing.StandardScaler(), _MODELS[self.model][regression](**settings, **fixed)
        )
        with warnings.catch_warnings(action="ignore"):
            try:
                model.fit(x, y)
            except ValueError:  # The weights overflowed.
                return float("nan")
        if regression:
            return metrics.mean_squared_error(test_y, model.predict(test_x))
        if machine:
            return metrics.hinge_loss(test_y, model.decision_function(test_x))
        return metrics.log_loss(test_y, model.predict_proba(test_x))
