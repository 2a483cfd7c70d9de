import pytest
import torch

from hopgraph.model.cpu import Dropout


@pytest.mark.parametrize("rate", [0.1, 0.5])
def test_each_element_is_dropped_at_the_rate_and_the_mean_is_kept(rate):
    torch.manual_seed(0)
    ones = torch.ones(100_001, 4)
    dropped = Dropout(rate)(ones)
    # A column is one 16-bit part of the draws, so a biased part would show.
    assert (dropped == 0).float().mean(dim=0).tolist() == pytest.approx([rate] * 4, abs=0.005)
    assert dropped.unique().tolist() == pytest.approx([0, 1 / (1 - rate)])
    assert Dropout(rate)(ones[:3, :3]).shape == (3, 3)
    assert Dropout(rate).eval()(ones).equal(ones)
