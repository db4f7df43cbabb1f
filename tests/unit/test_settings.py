import pytest

from beam_pipeline import UsageError
from beam_pipeline.options.resolving import resolve
from beam_pipeline.options.settings import Settings


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"fit": "squash"}, "pad, crop, stretch"),
        ({"resolution": 0}, "--resolution"),
        ({"resolution": "1.5"}, "whole number"),
        ({"resolution": 8}, "--multiple 16 exceeds"),
        ({"resolution": 100, "multiple": 80, "fit": "crop"}, "80 to 100%"),
        ({"buckets": 65}, "--buckets"),
        ({"shapes": "224"}, "HEIGHTxWIDTH"),
        ({"shapes": "0x5"}, "HEIGHTxWIDTH"),
        ({"shapes": "8x8", "buckets": 2}, "--buckets would do nothing"),
        ({"split": "train=0.8,val=0.3"}, "adds up to 1.1"),
        ({"split": "train=nan"}, "above 0"),
        ({"split": "val=0.5,validation=0.5"}, "distinct"),
        ({"split": "../x=1"}, "plain names"),
        ({"max_rejected": "nan"}, "--max-rejected"),
        ({"value_range": "4095"}, "LOW:HIGH"),
        ({"value_range": "9:9"}, "LOW below HIGH"),
        ({"value_range": (0, float("inf"))}, "LOW:HIGH"),
        ({"convert_icc": "no"}, "True or False"),
        ({"label_pattern": "[a-z]+"}, "no parentheses"),
        ({"label_pattern": "("}, "not valid"),
        ({"label_pattern": "(a)", "label": "top"}, "--label would do nothing"),
        ({"exclude": 5}, "a string or a list"),
        ({"unlisted": "folder"}, "Add --table"),
        ({"table": "a", "column": "species"}, "ROLE=NAME"),
        ({"table": "a", "column": "class=x"}, "The roles are path, label"),
        ({"table": "a", "column": ["label=x", "label=y"]}, "takes one column"),
        ({"table": "a", "column": "tags=x,X"}, "twice"),
        ({"table": "a", "column": "text=x", "captions": True}, "both give the text"),
        ({"resolutoin": 5}, "Did you mean 'resolution'"),
    ],
)
def test_impossible_options_name_their_cause(options, words):
    with pytest.raises(UsageError, match=words):
        resolve(options)


def test_text_and_python_values_mean_the_same():
    typed = resolve({"shapes": "224X224, 96x128", "split": "Validation=.2, train=0.8", "jpeg_quality": "80"})
    assert typed == resolve(
        {"shapes": [(224, 224), (96, 128)], "split": {"train": 0.8, "val": 0.2}, "jpeg_quality": 80}
    )
    assert Settings.from_json(typed.to_json() | {"from_a_later_release": 1}) == typed


def test_stored_values_fill_gaps_and_only_a_rebuild_changes_them():
    stored = resolve({"shapes": "32x32", "fit": "crop"})
    assert resolve({}, stored) == resolve({"fit": "crop"}, stored) == stored
    assert resolve({"max_rejected": 0.5}, stored).max_rejected == 0.5
    with pytest.raises(UsageError, match="--fit is pad, but was crop"):
        resolve({"fit": "pad"}, stored)
    assert resolve({"resolution": 64}, stored, rebuild=True) == Settings(fit="crop", resolution=64)
