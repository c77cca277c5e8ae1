import numpy as np
import pytest

from ctx_perception.core.relations import FAMILIES, RELATIONS, paired_relations

REFERENCE = [100, 100, 130, 140]  # its diagonal is 50


def holding(other, reference=REFERENCE):
    bits = paired_relations(np.array(reference, float), np.array(other, float))
    return {name for name, holds in zip(RELATIONS, bits, strict=True) if holds}


@pytest.mark.parametrize(
    ("family", "other", "expected"),
    [
        ("cooccurrence", [900, 900, 901, 901], {"co_occurs"}),
        ("overlap", [100, 100, 130, 120], {"overlaps"}),  # IoU of exactly 0.5
        ("overlap", [100, 100, 130, 119], {"no_overlap"}),
        ("overlap", [0, 0, 10, 10], {"no_overlap"}),
        ("scale", [0, 0, 15, 20], {"larger"}),
        ("scale", [0, 0, 60, 80], {"smaller"}),
        ("scale", [0, 0, 40, 30], {"equal"}),
        ("scale", [0, 0, 50, 1], {"equal"}),  # diagonals count, not areas
        ("scale", [0, 0, 31, 41], {"equal"}),
        ("scale", [0, 0, 33, 44], {"smaller"}),
        ("boundary", [100, 141, 130, 200], {"above"}),
        ("boundary", [100, 140, 130, 200], set()),  # touching leaves no gap
        ("boundary", [100, 0, 130, 99], {"below"}),
        ("boundary", [131, 100, 200, 140], {"left"}),
        ("boundary", [0, 100, 99, 140], {"right"}),
        ("boundary", [131, 141, 200, 200], {"above", "left"}),
        ("central", [100, 110, 130, 150], {"centre_above"}),
        ("central", [100, 90, 130, 130], {"centre_below"}),
        ("central", [110, 100, 140, 140], {"centre_left"}),
        ("central", [90, 100, 120, 140], {"centre_right"}),
        ("central", [100, 90, 130, 300], set()),  # its centre is lower, but its top is higher
        ("central", [100, 125, 130, 130], {"centre_above"}),  # y + h/2, where (y + h)/2 disagrees
        ("central", REFERENCE, set()),
        ("distance", [179, 100, 200, 140], {"near"}),
        ("distance", [181, 100, 200, 140], {"far"}),
        ("distance", [0, 100, 49, 140], {"far"}),
        ("distance", [100, 191, 130, 200], {"far"}),
        ("distance", [170, 180, 200, 200], {"far"}),  # 40 in each axis
        ("distance", [0, 0, 500, 500], {"near"}),
    ],
)
def test_definitions(family, other, expected):
    assert holding(other) & set(FAMILIES[family]) == expected


def test_points_do_not_overlap():
    assert {"no_overlap", "equal", "near"} <= holding([5, 5, 5, 5], [5, 5, 5, 5])


def test_opposites_mirror_each_other():
    corners = np.sort(np.random.default_rng(0).integers(0, 40, (60, 2, 2)), axis=1).reshape(-1, 4)
    bits = dict(
        zip(RELATIONS, paired_relations(corners.T[..., None], corners.T[:, None]), strict=True)
    )
    assert len(bits) == 16
    for one, other in [("above", "below"), ("left", "right"), ("larger", "smaller")]:
        assert (bits[one] == bits[other].T).all()
    for family in ("overlap", "scale", "distance"):
        assert (sum(bits[name].astype(int) for name in FAMILIES[family]) == 1).all()
