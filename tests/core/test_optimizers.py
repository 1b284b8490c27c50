import math

import pytest
import torch

from slr_core import Ranger, TrainOptions
from slr_core.training.optimizers import build_optimizer, orthogonalize_matrix
from slr_core.training.schedule import Schedule
from slr_core.training.selection import fit_temperature, is_within_standard_error


def compute_reference_ranger_steps(x, steps, rate=0.1, b1=0.95, b2=0.999):
    """Yield the iterates of RAdam (algorithm 2) in Lookahead (algorithm 1) on the loss x²."""
    slow, m, v, rho_infinity = x, 0, 0, 2 / (1 - b2) - 1
    for t in range(1, steps + 1):
        m, v = b1 * m + (1 - b1) * 2 * x, b2 * v + (1 - b2) * (2 * x) ** 2
        rho, step = rho_infinity - 2 * t * b2**t / (1 - b2**t), m / (1 - b1**t)
        if rho > 5:
            rectifier = (
                (rho - 4)
                * (rho - 2)
                * rho_infinity
                / ((rho_infinity - 4) * (rho_infinity - 2) * rho)
            )
            step *= math.sqrt(rectifier * (1 - b2**t)) / (math.sqrt(v) + 1e-5)
        x -= rate * step
        if t % 6 == 0:
            x = slow = slow + 0.5 * (x - slow)
        yield x


def test_ranger_matches_the_reference_algorithm():
    x = torch.tensor([3.0], dtype=torch.float64, requires_grad=True)
    optimizer = Ranger([x], lr=0.1)
    for expected in compute_reference_ranger_steps(3.0, 20):
        optimizer.zero_grad()
        x.square().sum().backward()
        optimizer.step()
        assert x.item() == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize("shape", [(20, 50), (50, 20)])
def test_orthogonalize_matrix_preserves_singular_vectors_and_equalizes_values(shape):
    matrix = torch.randn(shape, generator=torch.Generator().manual_seed(0))
    left, _, right = torch.linalg.svd(matrix, full_matrices=False)
    projected = left.T @ orthogonalize_matrix(matrix) @ right.T
    assert torch.allclose(projected, torch.eye(20), atol=0.35)
    assert torch.allclose(projected, projected.diag().diag(), atol=1e-3)


@pytest.mark.parametrize("name", ["adam", "adamw", "muon", "ranger"])
def test_optimizer_updates_every_parameter(name):
    network = torch.nn.Sequential(torch.nn.Conv1d(16, 16, 3), torch.nn.Conv1d(16, 2, 1))
    initial_parameters = [weights.clone() for weights in network.parameters()]
    optimizer = build_optimizer(network, TrainOptions(optimizer=name, weight_decay=0))
    network(torch.randn(4, 16, 5)).sum().backward()
    optimizer.step()
    assert not any(map(torch.equal, initial_parameters, network.parameters(), strict=True))


@pytest.mark.parametrize(
    ("clip_count", "steps_per_epoch", "epochs"), [(50, 7, 60), (1000, 16, 40), (50_000, 782, 11)]
)
def test_schedule_scales_with_data_set_size(clip_count, steps_per_epoch, epochs):
    schedule = Schedule.from_options(TrainOptions(effort=40), clip_count)
    assert (schedule.steps_per_epoch, schedule.epochs) == (steps_per_epoch, epochs)
    assert sum(map(schedule.is_checkpoint_epoch, range(1, epochs + 1))) == 10
    assert schedule.is_validation_epoch(epochs)
    assert max(map(schedule.get_lr_factor, range(schedule.steps))) == pytest.approx(1, abs=0.01)


def test_is_within_standard_error_depends_on_clip_count():
    assert is_within_standard_error(19 / 20, best_accuracy=1, clip_count=20)
    assert not is_within_standard_error(15 / 20, best_accuracy=1, clip_count=20)
    assert not is_within_standard_error(0.95, best_accuracy=1, clip_count=2000)


@pytest.mark.parametrize("margin", [0.5, 5, 50])
def test_fit_temperature_caps_confidence_at_the_platt_target(margin):
    labels = torch.arange(20) % 5
    logits = margin * torch.eye(5)[labels]
    confidence = (logits / fit_temperature(logits, labels)).softmax(1).amax(1)
    assert confidence.mean() == pytest.approx(21 / 22, abs=0.005)


def test_fit_temperature_recovers_a_known_temperature():
    generator = torch.Generator().manual_seed(0)
    true_logits = 2 * torch.randn(5000, 10, generator=generator)
    labels = true_logits.softmax(1).multinomial(1, generator=generator)[:, 0]
    assert fit_temperature(3 * true_logits, labels) == pytest.approx(3, rel=0.05)


@pytest.mark.parametrize(("clip_count", "epochs"), [(1000, 30), (80, 75), (24, 150)])
def test_reduced_effort_keeps_600_steps_or_the_full_schedule(clip_count, epochs):
    options = TrainOptions(effort=100, batch_size=16)
    assert Schedule.from_options(options, clip_count, effort_fraction=0.3).epochs == epochs
