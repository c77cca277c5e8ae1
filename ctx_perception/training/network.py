"""The context network: one iteration of rescoring.

A candidate's log-odds are the detector's, plus a term for its own score, class and geometry, plus
one term for each neighbour. The sum is what makes each neighbour's effect exact, and what lets
the rules hold by construction: a box on the same object can only lower a score, a usual partner in
its usual place can only raise it, and a protected class is lowered by nothing but the box that it
duplicates.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import embedding

from ctx_perception.models import inputs
from ctx_perception.training import prior as scene_prior
from ctx_perception.training.appearance import APPEARANCE_FEATURES
from ctx_perception.training.calibration import Calibration

OWN_WIDTH, PAIR_WIDTH, CODE_WIDTH = 64, 32, 8
DAMPING = 0.5  # the share of its context that a box is believed with; it keeps the loop steady
HEADS = 2
PARTNER_SCORE = 0.25  # a fainter neighbour may be clutter, which does count against a box
MAX_PENALTY = 6.0  # log-odds, from one box on the same object


class Outputs(NamedTuple):
    score: Tensor  # (M,) the chance of being right at IoU 0.5
    rank: Tensor  # (M,) log-odds of the quality that the network is trained toward
    new_context: Tensor  # (M,) the neighbours' share of `rank`: the next iteration's state
    effects: Tensor  # (M, K) that share, by neighbour
    fit_effects: Tensor  # (M, K) log-odds of belonging in the scene, by neighbour


class ContextNetwork(nn.Module):
    trust: Tensor  # how much of the correction is applied; 0 leaves the detector's scores
    code_share: Tensor  # (C, 1) near 1 for a class with labels enough for rules of its own

    def __init__(self, class_count: int) -> None:
        super().__init__()
        self.prior = scene_prior.ScenePrior(class_count)
        self.class_code = nn.Parameter(torch.zeros(class_count, CODE_WIDTH))
        self.register_buffer("code_share", torch.zeros(class_count, 1))
        described = scene_prior.TRAITS + CODE_WIDTH
        self.own = nn.Linear(inputs.OWN_FEATURES + described, OWN_WIDTH)
        self.own_hidden = nn.Sequential(nn.ReLU(), nn.Linear(OWN_WIDTH, OWN_WIDTH), nn.ReLU())
        self.box_look = nn.Linear(APPEARANCE_FEATURES - 1, OWN_WIDTH, bias=False)
        self.scene_look = nn.Linear(OWN_WIDTH, 1)
        self.own_out = nn.Linear(OWN_WIDTH, 2)
        self.as_subject = nn.Linear(OWN_WIDTH, PAIR_WIDTH)
        self.as_neighbour = nn.Linear(described + 2, PAIR_WIDTH, bias=False)
        self.pair = nn.Linear(inputs.PAIR_FEATURES, PAIR_WIDTH, bias=False)
        self.pair_out = nn.Linear(PAIR_WIDTH, 1 + 2 * HEADS)
        self.calibration = Calibration(class_count)
        self.register_buffer("trust", torch.ones(()))
        for layer in (self.own_out, self.box_look, self.scene_look):
            nn.init.zeros_(layer.weight)
        nn.init.constant_(self.pair_out.bias[:1], -2.5)

    def forward(
        self,
        own: Tensor,
        classes: Tensor,
        pairs: Tensor,
        neighbours: Tensor,
        roles: Tensor,
        protected: Tensor,
        context: Tensor,
        look: Tensor | None = None,
    ) -> Outputs:
        """See models.inputs for the arguments.

        `context` (M,) is 0 before the first iteration. `look` is Appearance's output, or zeros
        where there is no image.
        """
        table = torch.cat([self.prior.traits, self.class_code * self.code_share], 1)
        described = embedding(classes, table)
        hidden = self.own(torch.cat([own.T, described], 1))
        hidden = self.own_hidden(hidden if look is None else hidden + self.box_look(look[:, :-1]))
        correction, reliance = self.own_out(hidden).unbind(1)
        if look is not None:
            setting = self.scene_look(hidden)[:, 0] * look[:, -1]
            correction = correction + setting * (1 - protected * (setting < 0))
        alone = own[int(inputs.Own.LOGIT)] * inputs.LOGIT_SCALE + correction * self.trust

        believed = (alone + context * DAMPING).detach()[:, None]
        belief = believed.sigmoid()
        duplicate, shared, apart = roles.unbind(0)
        fit_effects = self.prior(
            classes,
            classes[neighbours],
            pairs[: inputs.GEOMETRY_FEATURES],
            belief[:, 0][neighbours] * apart,
        )

        neighbour = self.as_neighbour(torch.cat([described, belief * 2, believed * 0.25], 1))
        given = embedding(neighbours, neighbour) + self.as_subject(hidden)[:, None]
        pair = scene_prior.pair_layers(given, pairs, self.pair, self.pair_out)
        rivalry, attention, value = pair.split([1, HEADS, HEADS])
        penalty = (rivalry[0] * 2).sigmoid() * -MAX_PENALTY
        weight = attention.clamp(max=10).exp() * apart
        support = (value * weight / (1 + weight.sum(2, keepdim=True))).sum(0)
        support = support + fit_effects * (reliance.sigmoid()[:, None] * 0.5)
        partner = (fit_effects > 0) & (own[int(inputs.Own.SCORE)][neighbours] >= PARTNER_SCORE)
        scene = torch.where(partner, support.abs(), support) + penalty * shared
        counts = 1 - protected[:, None] * (scene.sum(1, keepdim=True) < 0)
        effects = (scene * counts + penalty * duplicate) * self.trust
        new_context = effects.sum(1)
        rank = alone + new_context
        return Outputs(self.calibration(rank, classes), rank, new_context, effects, fit_effects)
