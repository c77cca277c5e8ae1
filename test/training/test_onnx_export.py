import numpy as np
import pytest
import torch

from ctx_perception.core.relations import RELATIONS
from ctx_perception.models import inputs
from ctx_perception.models.info import ModelInfo
from ctx_perception.runtime.sessions import open_session
from ctx_perception.studies.paper_network import PaperNetwork
from ctx_perception.training import export
from ctx_perception.training.network import ContextNetwork

CLASSES = 3


def random_network(seed):
    torch.manual_seed(seed)
    network = ContextNetwork(CLASSES)
    for weight in network.state_dict().values():
        weight.normal_(0, 0.2)
    return network


@pytest.mark.parametrize(("seed", "count", "near"), [(0, 1, 1), (1, 9, 4), (2, 30, 12)])
def test_each_network_gets_its_own_weights_and_takes_any_number_of_boxes(seed, count, near):
    network = random_network(seed)
    feed = {
        "own": torch.rand(inputs.OWN_FEATURES, count),
        "classes": torch.randint(CLASSES, (count,)),
        "pairs": torch.rand(inputs.PAIR_FEATURES, count, near),
        "neighbours": torch.randint(count, (count, near)),
        "roles": torch.rand(inputs.ROLES, count, near),
        "protected": torch.rand(count).round(),
        "context": torch.rand(count),
    }
    names = ["score", "new_context", "effects", "fit_effects"]
    session = open_session(export.context_graph(network))
    found = session.run(names, {name: value.numpy() for name, value in feed.items()})
    expected = network(*feed.values())
    for name, values in zip(names, found, strict=True):
        np.testing.assert_allclose(values, getattr(expected, name).detach(), atol=1e-5)


def test_the_bytes_depend_on_the_network_alone(monkeypatch):
    export.context_graph(random_network(1))
    after_another = export.context_graph(network := random_network(2))
    monkeypatch.setattr(export, "_traces", {})
    random_state = torch.get_rng_state()
    assert export.context_graph(network) == after_another
    assert torch.get_rng_state().equal(random_state)
    assert b".py" not in after_another and b"pkg.torch" not in after_another


def test_the_paper_network():
    torch.manual_seed(0)
    network, features = PaperNetwork(len(RELATIONS), 0.4, 0.2), torch.rand(5, 1 + len(RELATIONS))
    content = export.paper_model(network, ModelInfo(("cup",), "paper"))
    [scores] = open_session(content).run(["score"], {"features": features.numpy()})
    np.testing.assert_allclose(scores, network(features).detach(), atol=1e-5)
    assert b".py" not in content
