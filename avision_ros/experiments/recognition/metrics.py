"""End-to-end metrics of the recogniser, on the train and test splits of known data sets."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from avision_ros.attention import Nlook, NlookSettings
from avision_ros.experiments.recognition.feature_cache import (
    UNCHANGED,
    encode_files,
    encode_samples,
    read_crop,
)
from avision_ros.experiments.recognition.held_out_illumination import HELD_OUT_CHANGES
from avision_ros.io.configuration import Configuration
from avision_ros.io.datasets import list_class_images
from avision_ros.io.images import read_image
from avision_ros.pipelines.recognition import find_salient_box
from avision_ros.recognition import FeatureSettings, Prediction, Recogniser, RecogniserSettings
from avision_ros.recognition.crops import downscale_crop, extract_crop
from avision_ros.recognition.illumination import EXTREMES
from avision_ros.recognition.samples import Sample
from avision_ros.records import Array, Image
from avision_ros.visualization.progress import show_progress
from avision_ros.visualization.report import Report

PRODUCTS, TABLE_TOP = "grocery_products", "icub_tabletop"
_UNRELATED_SETS = ("flowers", "eth80")

Metrics = Iterator[tuple[str, float]]


def report_metrics(
    report: Report, presets: Mapping[str, Configuration], data: Path, quick: bool
) -> None:
    """Add the accuracy, open-set and illumination tables of each preset to `report`."""
    report.add_heading("End-to-end recognition")
    report.add_text(
        "Each data set's own split is used. A prediction of unknown is an error, except "
        "under 'closed set', which takes the best match. 'unaugmented' is the default "
        "without augmentation or hard negatives; 'bare encoder' also omits illumination "
        "normalisation."
    )
    if quick:
        report.add_text("A quick run uses at most four images per class, and two random splits.")
    evaluations = {name: _Evaluation(config, data, quick) for name, config in presets.items()}
    _add_table(
        report,
        "measures",
        {n: t.measure_overall() for n, t in evaluations.items()},
        "Accuracy and open-set rejection.",
    )
    unaugmented = presets["default"].with_values({"augmentation": "none", "decoys": False})
    evaluations["unaugmented"] = _Evaluation(unaugmented, data, quick)
    evaluations["bare encoder"] = _Evaluation(
        unaugmented.with_values({"level_light": False}), data, quick
    )
    caption = (
        f"Accuracy in % on {PRODUCTS} by illumination. The last four are not in any training set."
    )
    _add_table(
        report,
        "light",
        {name: evaluation.measure_illuminations() for name, evaluation in evaluations.items()},
        caption,
    )


def _add_table(report: Report, name: str, columns: Mapping[str, Metrics], caption: str) -> None:
    rows: dict[str, dict[str, object]] = {}
    for column, metrics in columns.items():
        for metric, value in metrics:
            rows.setdefault(metric, {"Measure": metric})[column] = value
    report.add_table(name, list(rows.values()), caption)


class _Evaluation:
    """Computes the metrics of one configuration."""

    def __init__(self, config: Configuration, data: Path, quick: bool) -> None:
        self._config, self._data, self._quick = config, data, quick
        self._recogniser = Recogniser(config[FeatureSettings], config[RecogniserSettings])
        self._extractor = self._recogniser.extractor
        self._products = {
            label: self._encode_crops([downscale_crop(read_image(path)) for path in paths])
            for label, paths in show_progress(
                self._list_classes(PRODUCTS, "train").items(), "Encoding"
            )
        }
        self._paths, self._truth = _flatten_classes(self._list_classes(PRODUCTS, "test"))

    def measure_illuminations(self) -> Metrics:
        self._replace_objects(self._products)
        for illumination in show_progress(
            (UNCHANGED, *EXTREMES["mix"], *HELD_OUT_CHANGES), "Illumination changes"
        ):
            yield (
                illumination,
                _compute_accuracy(self._classify_files(self._paths, illumination), self._truth),
            )

    def measure_overall(self) -> Metrics:
        self._replace_objects(self._products)
        predictions = self._classify_files(self._paths)
        yield "Products, %", _compute_accuracy(predictions, self._truth)
        yield "Products, closed set, %", 100 * _is_nearest_correct(predictions, self._truth).mean()
        yield "Products, calibration error, %", _compute_calibration_error(predictions, self._truth)
        yield "Products not rejected, %", 100 - _compute_unknown_rate(predictions)
        for name in _UNRELATED_SETS:
            if (self._data / name).is_dir():
                paths = _flatten_classes(self._list_classes(name, "test"))[0]
                yield (
                    f"Rejected images of {name}, %",
                    _compute_unknown_rate(self._classify_files(paths)),
                )
        if backgrounds := self._load_backgrounds():
            predictions = [self._recogniser.recognise(image) for image in backgrounds]
            yield "Rejected backgrounds, %", _compute_unknown_rate(predictions)
        if not self._quick:
            yield from self._measure_ten_shot(repeat_count=10)
        yield from self._measure_open_set(repeat_count=2 if self._quick else 20)
        if (self._data / TABLE_TOP).is_dir():
            yield from self._measure_table_top()

    def _measure_ten_shot(self, repeat_count: int) -> Metrics:
        rng, results = np.random.default_rng(self._config.seed), []
        for _ in show_progress(range(repeat_count), "Ten images each"):
            self._replace_objects(
                {
                    label: [samples[i] for i in sorted(rng.permutation(len(samples))[:10])]
                    for label, samples in self._products.items()
                }
            )
            predictions = self._classify_files(self._paths)
            results.append(
                (
                    _compute_accuracy(predictions, self._truth),
                    100 * _is_nearest_correct(predictions, self._truth).mean(),
                )
            )
        accuracy, closed_set_accuracy = np.mean(results, axis=0)
        yield "Products from 10 images, %", accuracy
        yield "Products from 10 images, closed set, %", closed_set_accuracy

    def _measure_open_set(self, repeat_count: int) -> Metrics:
        from sklearn.metrics import roc_auc_score

        rng, results = np.random.default_rng(self._config.seed), []
        for _ in show_progress(range(repeat_count), "A third untaught"):
            taught = rng.permutation(list(self._products))[len(self._products) // 3 :].tolist()
            self._replace_objects({label: self._products[label] for label in taught})
            predictions, is_taught = self._classify_files(self._paths), np.isin(self._truth, taught)
            is_unknown = np.array([prediction.label is None for prediction in predictions])
            results.append(
                (
                    roc_auc_score(is_taught, [prediction.score for prediction in predictions]),
                    100 * is_unknown[~is_taught].mean(),
                    100 * (~is_unknown[is_taught]).mean(),
                    100
                    * (_is_nearest_correct(predictions, self._truth) & ~is_unknown)[
                        is_taught
                    ].mean(),
                )
            )
        auroc, rejection_rate, acceptance_rate, accuracy = np.mean(results, axis=0)
        yield "A third untaught, AUROC of the score", auroc
        yield "A third untaught, untaught rejected, %", rejection_rate
        yield "A third untaught, taught accepted, %", acceptance_rate
        yield "A third untaught, taught correct, %", accuracy

    def _measure_table_top(self) -> Metrics:
        nlook = Nlook(self._config.with_preset("default")[NlookSettings])

        def extract_crops(paths: Sequence[Path]) -> list[Image]:
            return [
                extract_crop(image, find_salient_box(image, nlook))
                for image in map(read_image, paths)
            ]

        classes = show_progress(self._list_classes(TABLE_TOP, "train").items(), "Encoding")
        self._replace_objects(
            {label: self._encode_crops(extract_crops(paths)) for label, paths in classes}
        )
        paths, truth = _flatten_classes(self._list_classes(TABLE_TOP, "test"))
        predictions = [self._recogniser.recognise(crop) for crop in extract_crops(paths)]
        yield "Table top, cropped by attention, %", _compute_accuracy(predictions, truth)
        yield "Table top, closed set, %", 100 * _is_nearest_correct(predictions, truth).mean()

    def _load_backgrounds(self) -> list[Image]:
        """Return corners of the empty table, and tiles of the panoramas."""
        patches: list[Image] = []
        if (self._data / TABLE_TOP).is_dir():
            paths = _flatten_classes(self._list_classes(TABLE_TOP, "test"))[0][::8]
            patches += [read_image(path)[-64:, :64] for path in paths]
        if (self._data / "panoramas").is_dir():
            for image in map(
                read_image, _flatten_classes(self._list_classes("panoramas", "test"))[0]
            ):
                rows = np.array_split(image, 3)
                patches += [tile for row in rows for tile in np.array_split(row, 6, axis=1)]
        return patches[:: 8 if self._quick else 1]

    def _list_classes(self, name: str, split: str) -> dict[str, list[Path]]:
        classes = list_class_images(self._data / name / split)
        if self._quick:
            return {label: paths[:: 1 + len(paths) // 4] for label, paths in classes.items()}
        return classes

    def _encode_crops(self, crops: Sequence[Image]) -> list[Sample]:
        return encode_samples(
            self._recogniser, [Sample.from_crop(crop, from_scene=False) for crop in crops]
        )

    def _replace_objects(self, objects: Mapping[str, Sequence[Sample]]) -> None:
        self._recogniser.forget(*self._recogniser.labels)
        self._recogniser.teach_samples(objects)

    def _classify_files(
        self, paths: Sequence[Path], illumination: str = UNCHANGED
    ) -> list[Prediction]:
        crops = [read_crop(path, illumination) for path in paths]
        return self._recogniser.classify_vectors(
            encode_files(self._extractor, paths, illumination), crops
        )


def _flatten_classes(classes: Mapping[str, Sequence[Path]]) -> tuple[list[Path], Array]:
    paths = [path for files in classes.values() for path in files]
    return paths, np.repeat(list(classes), [len(files) for files in classes.values()])


def _compute_accuracy(predictions: Sequence[Prediction], truth: Array) -> float:
    return 100 * float(
        np.mean([a.label == label for a, label in zip(predictions, truth, strict=True)])
    )


def _is_nearest_correct(predictions: Sequence[Prediction], truth: Array) -> Array:
    return np.array([prediction.nearest for prediction in predictions]) == truth


def _compute_unknown_rate(predictions: Sequence[Prediction]) -> float:
    return 100 * float(np.mean([prediction.label is None for prediction in predictions]))


def _compute_calibration_error(predictions: Sequence[Prediction], truth: Array) -> float:
    """Return the expected calibration error in %, over ten bins of score."""
    scores = np.array([prediction.score for prediction in predictions])
    gaps = np.bincount(
        (scores * 10).astype(int).clip(max=9), _is_nearest_correct(predictions, truth) - scores
    )
    return 100 * float(np.abs(gaps).sum()) / len(scores)
