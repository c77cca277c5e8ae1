import pytest

from ctx_perception.core.errors import InputError
from ctx_perception.formats.class_names import read_class_names


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("cone\n\n# a remark\nwet floor\n", ("cone", "wet floor")),
        ("0  cone\n3\twet floor\n1  n/a\n", ("cone", "", "", "wet floor")),
        ("1: 'cone'\n2: pallet", ("", "cone", "pallet")),
        ("0,cone\n1,pallet", ("cone", "pallet")),
        ("???\ncone\n???\npallet\n", ("", "cone", "", "pallet")),
        ("__background__\ncone\nN/A\n", ("", "cone", "")),
        ("20 mph\n30 mph\n", ("20 mph", "30 mph")),
        ("7 up\ncola\n", ("7 up", "cola")),
        ("0\n1\n", ("0", "1")),
    ],
)
def test_each_name_gets_its_number(tmp_path, text, names):
    (path := tmp_path / "names.txt").write_text(text)
    assert read_class_names(path) == names


@pytest.mark.parametrize("text", ["", "???", "names:\n  0: cone", "0: a\n0: b", "999999 cone"])
def test_what_is_no_label_file_is_refused(tmp_path, text):
    (path := tmp_path / "names.txt").write_text(text)
    with pytest.raises(InputError, match=r"names\.txt"):
        read_class_names(path)
