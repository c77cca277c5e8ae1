"""The scene graph of a refined frame. Its JSON form is described in docs/reference.md."""

from typing import Literal

import msgspec

VERSION = 1
State = Literal["kept", "relabelled", "removed", "coasted"]


class Influence(msgspec.Struct, gc=False):
    """What the box at `index` added to another's log-odds."""

    index: int
    effect: float


class Terms(msgspec.Struct):
    """They add up to the change in a box's log-odds. `neighbours` is the sum of its influences."""

    own: float
    neighbours: float
    geometry: float
    history: float
    second_opinion: float


class Node(msgspec.Struct):
    """A box, before and after refining. With depth, it has a place in the camera's frame."""

    index: int
    id: str
    box_xyxy: tuple[float, float, float, float]
    old_label: str
    old_score: float
    label: str
    score: float
    state: State
    fit: float | None = None
    out_of_context: bool = False
    influences: list[Influence] = []
    fit_influences: list[Influence] = []
    terms: Terms | None = None
    duplicate_of: int | None = None
    position: tuple[float, float, float] | None = None
    size: tuple[float, float, float] | None = None


class Edge(msgspec.Struct):
    """Read as "source is `above` target". `effect` is what the target did to the source."""

    source: int
    target: int
    relations: list[str]
    effect: float


class SceneGraph(msgspec.Struct, kw_only=True):
    """A still has the stamp 0. `appeared` and `lost` hold the ids of confirmed objects."""

    stamp_ns: int = 0
    frame_id: str = ""
    version: int = VERSION
    model: str
    size_wh: tuple[int, int] | None
    nodes: list[Node]
    edges: list[Edge]
    appeared: list[str] = []
    lost: list[str] = []
