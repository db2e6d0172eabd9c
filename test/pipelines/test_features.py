from dataclasses import replace

from avision_ros.io.configuration import Configuration
from avision_ros.pipelines.features import SegmentExtractor
from avision_ros.tabletop import SegmenterSettings, TabletopClassifier


def test_reconfiguration_keeps_the_segmentation_settings_of_the_model(tmp_path, red_disc):
    shipped = TabletopClassifier.shipped()
    only_large = shipped.segmentation.changed(least_area=0.05)  # The disc's area is 0.013.
    replace(shipped, segmentation=only_large).save(tmp_path / "model")
    config = Configuration((SegmenterSettings,))
    assert SegmentExtractor(config, None).extract_features(red_disc, [])[0]

    segments = SegmentExtractor(config, tmp_path / "model")
    segments.configure(config.with_values({"most_segments": 5}))
    assert not segments.extract_features(red_disc, [])[0]
