import torch

from emdcli.certification.regret.gradient_ascent import AdamConfig, run_projected_ascent

TARGET = torch.tensor([[0.3, 1.5], [-0.5, 0.6]], dtype=torch.float64)
START = torch.full_like(TARGET, 0.5)


def compute_gradient(points):
    return -(points - TARGET).square().sum(-1), 2 * (TARGET - points)


def run_ascent(step_count, step_size, **options):
    return run_projected_ascent(
        compute_gradient,
        lambda points: points.clamp(0, 1),
        START,
        step_count=step_count,
        get_step_size=lambda step: step_size,
        **options,
    )


def test_ascent_converges_to_projected_maximiser():
    torch.testing.assert_close(run_ascent(60, 0.25).points, TARGET.clamp(0, 1))


def test_adam_iterates_match_torch():
    expected = START.clone()
    optimizer = torch.optim.Adam([expected], lr=0.05, betas=(0.6, 0.8), maximize=True)
    for _ in range(15):
        expected.grad = compute_gradient(expected)[1]
        optimizer.step()
        expected.clamp_(0, 1)
    torch.testing.assert_close(run_ascent(15, 0.05, adam=AdamConfig(0.6, 0.8)).points, expected)


def test_best_iterate_is_returned_when_steps_overshoot():
    result = run_ascent(3, 10.0, start_objectives=compute_gradient(START)[0])
    assert result.points.tolist() == [[0, 1], [0, 1]]
    torch.testing.assert_close(result.objectives, compute_gradient(result.points)[0])
    assert run_ascent(2, 10.0).points.tolist() == [[1, 1], [0, 0]]
    assert run_ascent(3, 10.0, start_objectives=torch.zeros(2)).points.equal(START)
