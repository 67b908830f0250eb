"""What the solvers promise beyond easyfsl's answers."""

import pickle

import pytest
import torch
from torch.nn.functional import normalize

import railkern
from railkern import adapters, solvers
from railkern.data.episodes import EpisodeSampler, Rows
from railkern.solvers import solving
from tests.helpers import threads
from tests.solvers.cases import NAMES, episode

every_solver = pytest.mark.parametrize("solver", NAMES.values(), ids=NAMES)
every_backend = pytest.mark.parametrize("device", ["cpp", "reference"], indirect=True)


def unit_episode(*shape, **settings):
    support, labels, query = episode(*shape, **settings)
    return normalize(support, dim=-1), labels, normalize(query, dim=-1)


@every_solver
@pytest.mark.parametrize("shape", [(1, 1, 1, 1), (3, 1, 2, 3), (7, 3, 5, 17), (19, 2, 400, 33)])
def test_kernels_match_the_float64_reference(solver, shape):
    support, labels, query = unit_episode(*shape)
    with railkern.backend("reference"):
        expected = solver(support.double(), labels, query.double())
    found = solver(support.mT.contiguous().mT, labels, query)
    torch.testing.assert_close(found.double(), expected, rtol=0, atol=2e-3)


@pytest.mark.parametrize("name", ["PrototypicalNetworks", "TransductiveFinetuning"])
@every_backend
def test_distances_keep_their_digits_under_an_offset(name, device):
    support, labels, query = (x + 100 * x.is_floating_point() for x in episode(features=64))
    expected = NAMES[name](support.double(), labels, query.double())
    torch.testing.assert_close(
        NAMES[name](support, labels, query).double(), expected, rtol=1e-4, atol=0
    )


@every_backend
def test_pt_map_loses_no_query_or_class_to_underflow(device):
    support, labels, query = episode(3, 2, 12, 640)
    query[:9] = support[labels == 0][0] + 0.1 * torch.rand(9, 640)
    plan = solvers.pt_map(100 * support, labels, 100 * query, fine_tuning_steps=0)
    torch.testing.assert_close(plan.sum(0), torch.full((3,), 4.0), rtol=0.01, atol=0)
    assert plan.sum(1).min() > 0.1


@every_solver
@every_backend
def test_a_batch_and_a_bank_give_what_each_episode_gives(solver, device, monkeypatch):
    monkeypatch.setattr(solving, "VALUES_AT_ONCE", 1000)
    bank, labels = normalize(torch.rand(50, 20)), torch.tensor([[7, 3, 3, 9], [9, 7, 3, 9]])
    support, query = torch.rand(3, 2, 50).argsort(-1)[..., :13].split([4, 9], -1)
    single = [
        [solver(bank[support[i, j]], labels[j], bank[query[i, j]]) for j in (0, 1)]
        for i in range(3)
    ]
    expected = torch.stack(list(map(torch.stack, single)))
    for found in (
        solver(bank[support], labels, bank[query]),
        solver(support, labels, query, bank=bank),
    ):
        torch.testing.assert_close(found, expected, rtol=0, atol=1e-4)


@every_solver
@every_backend
def test_a_nan_stays_in_its_episode(solver, device):
    support, labels, query = unit_episode(3, 2, 9, 20, batch=(3,))
    expected = solver(support, labels, query)
    query[1, 4, 2] = torch.nan
    found = solver(support, labels, query)
    assert torch.equal(found[::2], expected[::2])
    assert found[1, 4].isnan().all()


@every_solver
@pytest.mark.parametrize("batch", [(), (3,)], ids=len)
def test_threads_change_nothing(solver, batch):
    task = unit_episode(20, 5, 200, 256, batch=batch)
    with threads(1):
        expected = solver(*task)
    with threads(2):
        assert torch.equal(solver(*task), expected)


@every_solver
def test_the_route_for_other_devices_never_reads_a_value(solver):
    task = (each.to("meta") for each in episode(3, 2, 9, 20, batch=(2,)))
    few = {"fine_tuning_steps": 0} if solver is solvers.pt_map else {}
    assert solver(*task, num_classes=3, **few).shape == (2, 9, 3)


@every_solver
def test_half_types_and_no_queries(solver):
    support, labels, query = unit_episode(3, 2, 9, 20)
    found = solver(support.bfloat16(), labels, query.bfloat16())
    expected = solver(support.bfloat16().float(), labels, query.bfloat16().float())
    assert torch.equal(found, expected.bfloat16())
    assert solver(support, labels, query[:0]).shape == (0, 3)


@every_backend
def test_mistakes_are_named(device):
    support, labels, query = episode(3, 2, 9, 20)
    for error, message, changes in [
        (ValueError, "every class from 0 to 3", {"num_classes": 4}),
        (ValueError, "every class from 0 to 1, and no other", {"num_classes": 2}),
        (ValueError, "one D above 0", {"query": query[:, :5]}),
        (ValueError, "one entry for each row", {"labels": labels[:5]}),
        (ValueError, "fine_tuning_lr must be finite", {"fine_tuning_lr": -1}),
        (TypeError, "tim.. got an unexpected keyword argument 'steps'", {"steps": 3}),
        (TypeError, "support must be a tensor", {"support": [support]}),
        (
            IndexError,
            "range|rows 0 to 5",
            {"support": labels, "query": labels + 9, "bank": support},
        ),
    ]:
        with pytest.raises(error, match=message):
            solvers.tim(**{"support": support, "labels": labels, "query": query} | changes)


def test_an_adapter_keeps_its_own_support_and_pickles():
    support, labels, query = episode(3, 2, 9, 20)
    expected, classifier = solvers.tim(support, labels, query, temperature=3), adapters.TIM()
    classifier.temperature = 3
    classifier.process_support_set(support, labels)
    support.zero_(), labels.zero_()
    assert torch.equal(pickle.loads(pickle.dumps(classifier))(query), expected)
    assert pickle.loads(pickle.dumps(solvers.tim)) is solvers.tim


@pytest.mark.slow
def test_compiled_code_keeps_the_kernels():
    task = unit_episode(3, 2, 9, 20)
    compiled = torch.compile(lambda *x: 2 * solvers.tim(*x, num_classes=3), backend="eager")
    assert torch.equal(compiled(*task), 2 * solvers.tim(*task))


def bank_of(noise):
    labels = torch.arange(8).repeat(100)
    return normalize(torch.eye(8)[labels] + noise * torch.rand(800, 8)), 10 * labels


@pytest.mark.parametrize("name", solvers.SOLVERS)
def test_evaluate_scores_every_solver(name):
    score = solvers.evaluate(name, *bank_of(0.1), episodes=4, query_set=bank_of(0.1))
    assert (score.accuracy, score.ci95, score.confusion.trace()) == (1, 0, 4 * 75)


def test_imbalance_costs_a_solver_that_assumes_balance():
    bank = bank_of(0.1)
    scores = [
        solvers.evaluate(s, *bank, episodes=40, dirichlet=2) for s in ("pt_map", "simple_shot")
    ]
    assert scores[0].accuracy < 0.9 < scores[1].accuracy
    assert torch.equal(scores[0].confusion.sum(1), scores[1].confusion.sum(1))
    with pytest.raises(ValueError, match="class 0 has 100 rows, but an episode needs 105"):
        solvers.evaluate("tim", *bank, queries=20, dirichlet=2)


def test_dirichlet_shares_have_their_spread_and_no_row_comes_twice():
    labels = torch.arange(8).repeat(100)
    batch = EpisodeSampler(Rows(labels, tuple("abcdefgh")), 5, 5, 15, dirichlet=2).sample(2000)
    assert torch.equal(labels[batch.query], batch.classes.gather(1, batch.query_labels))
    assert torch.cat([batch.support, batch.query], 1).sort().values.diff().min() > 0
    shares = torch.nn.functional.one_hot(batch.query_labels).float().mean(1)
    torch.testing.assert_close(shares.var(0), torch.full((5,), 0.2 * 0.8 / 11), rtol=0.15, atol=0)
