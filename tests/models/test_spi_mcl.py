import pytest
import torch
from torch import nn

import railkern
from railkern.models import SPIMCL, SPIMCLConfig

LABELS = torch.tensor([7, 3, 7, 9])


@pytest.mark.parametrize("front_end", ["spectrum", "waveform"])
@pytest.mark.parametrize("scale", ["instance", "pair"])
def test_kernels_and_reference_train_alike(front_end, scale):
    model = SPIMCLConfig(front_end, 2, scale).build(3, 40).double()
    support, query = torch.randn(10, 3, 40, dtype=torch.float64).split([4, 6])

    def gradients():
        torch.manual_seed(1)
        result = model(support, LABELS, query)
        assert result.classes.tolist() == [3, 7, 9]
        return torch.autograd.grad(result.log_probs[:, 0].sum(), list(model.parameters()))

    fused = gradients()
    with railkern.backend("reference"):
        torch.testing.assert_close(fused, gradients())


@pytest.mark.parametrize("sensor_perturb", [False, True])
@pytest.mark.parametrize("model_perturb", [False, True])
def test_the_switches(sensor_perturb, model_perturb):
    config = SPIMCLConfig(width=2, sensor_perturb=sensor_perturb, model_perturb=model_perturb)
    model, x = config.build(2, 32).eval(), torch.randn(4, 2, 32)
    first, second = model.embed(x), model.embed(x)
    assert len(first) == 1 + (sensor_perturb or model_perturb)
    assert torch.equal(first[0], second[0])
    assert torch.equal(first[-1], second[-1]) != sensor_perturb
    assert torch.equal(first[0], first[-1]) == (len(first) == 1)


def test_the_last_branch_is_dropped_at_random_in_training():
    model, x = SPIMCLConfig(width=1, sensor_perturb=False).build(1, 16), torch.randn(4, 1, 16)
    assert 10 < sum(torch.equal(*model.embed(x)) for _ in range(50)) < 40


def test_any_backbone():
    backbone = nn.Sequential(nn.Conv1d(2, 3, 5), nn.ReLU())
    result = SPIMCL(backbone)(torch.randn(4, 2, 20), LABELS, torch.randn(5, 2, 20))
    assert [tuple(path.shape) for path in result.prototypes] == [(3, 48)] * 2
    with pytest.raises(ValueError, match="drop_last, got Sequential"):
        SPIMCL(backbone, model_perturb=True)


def test_one_step_in_training_and_ten_in_eval():
    model = SPIMCL(nn.Identity(), sensor_perturb=False)
    episode = (
        (x := torch.randn(3, 1, 5)),
        LABELS[1:],
        x[[0, 1, 2] * 9] + 0.5 * torch.randn(27, 1, 5),
    )
    for training, steps in [(True, 1), (False, 10)]:
        assert torch.equal(model.train(training)(*episode)[0], model(*episode, steps=steps)[0])
    assert not torch.equal(model(*episode)[0], model(*episode, steps=1)[0])


def test_queries_of_one_class_move_no_prototype_in_eval():
    model, support = SPIMCL(nn.Identity(), sensor_perturb=False).eval(), torch.randn(4, 1, 30)
    episode = support, LABELS, support[1] + 0.3 * torch.randn(20, 1, 30)
    torch.testing.assert_close(model(*episode).log_probs, model(*episode, steps=0).log_probs)


@pytest.mark.slow
def test_inference_compiles_as_one_graph():
    model = SPIMCLConfig(width=2).build(2, 32).eval()
    compiled = torch.compile(model, fullgraph=True, backend="aot_eager")
    episode = torch.randn(4, 2, 32), LABELS, torch.randn(5, 2, 32)
    torch.testing.assert_close(compiled(*episode).log_probs.exp().sum(-1), torch.ones(5))
