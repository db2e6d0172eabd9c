import pydoc

from avision_ros.attention import NlookSettings
from avision_ros.retina.training_settings import TrainingSettings
from avision_ros.settings import get_description


def render_help(settings_class):
    """Return the output of `help`, with its margin and line breaks replaced by spaces."""
    text = pydoc.render_doc(settings_class, renderer=pydoc.plaintext)
    return " ".join(text.replace("|", " ").split())


def test_help_lists_each_field_with_its_type_range_default_and_description():
    text = render_help(NlookSettings)
    assert "finest_sigma : float; >= 1, <= 3; default 1.5 Gaussian sigma" in text
    assert "normalisation : str; 'scale_space', 'level'; default 'scale_space'" in text
    assert "half_size : bool; default True" in text
    assert all(field.description in text for field in NlookSettings.model_fields.values())
    assert "channels : tuple of int; default (16, 24, 48, 64)" in render_help(TrainingSettings)


def test_help_on_a_subclass_lists_inherited_fields_once():
    class CustomSettings(NlookSettings):
        gain: float = 2.0

    text = render_help(CustomSettings)
    assert text.count("finest_sigma : float") == text.count("gain : float; default 2.0") == 1
    assert get_description(CustomSettings) == ""


def test_the_description_excludes_the_fields():
    assert get_description(NlookSettings) == NlookSettings.__doc__.splitlines()[0]
