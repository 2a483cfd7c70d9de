import torch
from torch import nn

from hopgraph.model.training.weights import load_weights, save_weights


def flattened_lstm():
    """As cuDNN keeps it: every weight is a part of one buffer."""
    lstm = nn.LSTM(3, 2)
    buffer = nn.utils.parameters_to_vector(lstm.parameters()).detach()
    nn.utils.vector_to_parameters(buffer, lstm.parameters())
    assert len({weight.untyped_storage().data_ptr() for weight in lstm.parameters()}) == 1
    return lstm


def test_weights_that_share_a_buffer_are_saved_and_loaded(tmp_path):
    saved, loaded = flattened_lstm(), flattened_lstm()
    save_weights(saved, tmp_path / "stage.safetensors")
    load_weights(loaded, str(tmp_path), "stage")
    torch.testing.assert_close(loaded.state_dict(), saved.state_dict())
