import pytest
import torch

from relightlab.interfaces.component import schema
from relightlab_flow import Flow


def flow(estimate, **settings):
    part = Flow(schema(Flow)(**settings))
    part.estimate = estimate
    return part


def pictures(seed):
    return 0.1 + 0.5 * torch.rand(4, 1, 64, 64, generator=torch.Generator().manual_seed(seed)).repeat(
        1, 3, 1, 1
    )


@pytest.mark.parametrize("steps", [1, 3, 8])
def test_with_a_perfect_estimate_sampling_ends_at_the_target(steps):
    layers, target = {"image": pictures(0)}, pictures(1)
    true = flow(lambda state, *_: state).forward_train(layers, {"image": target})["true_ratio"]
    assert torch.allclose(flow(lambda *_: true, steps=steps)(layers)["image"], target, atol=1e-5)


def test_sampling_carries_the_noise_to_the_spread_of_the_data():
    """For ratios from N(0, s²), the best estimate has a closed form. One step gives their mean."""
    spread, sigma = 0.2, 0.1

    def best(state, t, _):
        return state * t * spread**2 / ((t * spread) ** 2 + ((1 - t) * sigma) ** 2)

    def sampled(**settings):
        image = flow(best, sigma=sigma, **settings)({"image": torch.full((4, 3, 64, 64), 0.45)})["image"]
        return float((image + 0.05).log().std())

    assert sampled(steps=200) == pytest.approx(spread, rel=0.04)
    assert sampled(steps=200, temperature=0.5) == pytest.approx(spread / 2, rel=0.04)
    assert sampled(steps=1) == pytest.approx(0, abs=1e-6)


def test_in_training_only_the_estimate_sees_the_target_and_not_the_sample():
    part, given = flow(lambda state, *_: state), []
    for seed in (1, 2):
        torch.manual_seed(0)
        given.append(part.forward_train({"image": pictures(0)}, {"image": pictures(seed)}))
    assert torch.equal(given[0]["image"], given[1]["image"])
    assert not torch.equal(given[0]["ratio"], given[1]["ratio"])
