"""The genetic tuner as a scikit-learn estimator, for any small tabular dataset."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from avision_ros.errors import UserError
from avision_ros.records import Array
from avision_ros.tabletop.settings import TunerSettings
from avision_ros.tabletop.tuning import tune_ensemble


class GeneticTuner(ClassifierMixin, BaseEstimator):
    """Removes harmful training samples by a genetic search, and classifies with three MLPs.

    Implements section 3 of Jafari & Jarvis (2005).

    Parameters
    ----------
    settings : TunerSettings, optional
        `light_spread` is ignored, since the features need not be colours.
    random_state : int or None

    Attributes
    ----------
    classes_ : ndarray, shape (n_classes,)
    support_ : ndarray of bool, shape (n_samples,)
        The samples that were kept, on which any other classifier can be trained.
    tuning_ : TuningResult
        Each voter's subset and fitness history.
    """

    def __init__(self, settings: TunerSettings | None = None, random_state: int | None = 0) -> None:
        self.settings = settings
        self.random_state = random_state

    def fit(
        self, X: ArrayLike, y: ArrayLike, trusted: tuple[ArrayLike, ArrayLike] | None = None
    ) -> Self:
        """Select the training samples, and train the ensemble on them.

        Parameters
        ----------
        X : array-like, shape (n_samples, n_features)
        y : array-like, shape (n_samples,)
        trusted : tuple of array-like, optional
            A further (X, y) with verified labels, on which subsets are scored. It is not trained
            on.

        Returns
        -------
        self

        Raises
        ------
        UserError
            If `trusted` has a label that is not in `y`, or there are over 20,000 samples or 200
            classes.
        """
        features, labels = validate_data(self, X, y, dtype=float)
        check_classification_targets(labels)
        self.classes_, classes = np.unique(labels, return_inverse=True)
        trusted_samples = None
        if trusted is not None:
            trusted_features, trusted_labels = validate_data(
                self, *trusted, dtype=float, reset=False
            )
            if len(unknown_labels := np.setdiff1d(trusted_labels, self.classes_)):
                raise UserError(
                    f"The trusted label '{unknown_labels[0]}' is not in y; remove its samples."
                )
            trusted_samples = trusted_features, np.searchsorted(self.classes_, trusted_labels)
        rng = np.random.default_rng(check_random_state(self.random_state).randint(2**31 - 1))
        # Illumination augmentation applies only to the segmenter's colour features.
        settings = (self.settings or TunerSettings.preset()).changed(light_spread=0)
        self.tuning_ = tune_ensemble((features, classes), settings, rng, trusted_samples)
        self.support_ = self.tuning_.kept
        return self

    def fit_resample(self, X: ArrayLike, y: ArrayLike) -> tuple[Array, Array]:
        """Fit, and return the samples that were kept. The errors are those of `fit`.

        Parameters
        ----------
        X : array-like, shape (n_samples, n_features)
        y : array-like, shape (n_samples,)

        Returns
        -------
        X_kept : ndarray, shape (n_kept, n_features)
        y_kept : ndarray, shape (n_kept,)
        """
        kept = self.fit(X, y).support_
        return np.asarray(X)[kept], np.asarray(y)[kept]

    def predict_proba(self, X: ArrayLike) -> Array:
        """Return the voters' vote fractions (§3.3).

        Their normalised mean output counts as one more vote, which breaks ties.

        Parameters
        ----------
        X : array-like, shape (n_samples, n_features)

        Returns
        -------
        ndarray, shape (n_samples, n_classes)
            Columns are in the order of `classes_`, and each row sums to 1.

        Raises
        ------
        NotFittedError
            If `fit` has not been called.
        """
        check_is_fitted(self)
        votes, outputs = self.tuning_.ensemble.count_votes(validate_data(self, X, reset=False))
        outputs = outputs.astype(float) + 1e-9
        scores = votes + outputs / outputs.sum(axis=1, keepdims=True)
        return scores / scores.sum(axis=1, keepdims=True)

    def predict(self, X: ArrayLike) -> Array:
        """Return the most probable label of each sample, with no open-set rejection.

        Parameters
        ----------
        X : array-like, shape (n_samples, n_features)

        Returns
        -------
        ndarray, shape (n_samples,)
            Elements of `classes_`.

        Raises
        ------
        NotFittedError
            If `fit` has not been called.
        """
        class_indices = self.predict_proba(X).argmax(axis=1)
        return self.classes_[class_indices]
