"""Gradients for `om`, against autograd through the direct sum."""

import copy
import pickle

import numpy as np
import pytest

from feedline import mri
from support.peers import peer

torch = peer("torch")
ops = peer("feedline.integrations.torch")

POINTS = 7
# PyTorch's forward mode loads some of its rules through its own deprecated compiler.
pytestmark = pytest.mark.filterwarnings("ignore:.*torch.jit.script")


def random(*shape):
    generator = torch.Generator().manual_seed(sum(shape))
    return torch.randn(shape, dtype=torch.complex128, generator=generator)


def trajectory(*shape, seed=1):
    """Some points lie outside the first period, as they come to when they are learned."""
    return torch.from_numpy(np.random.default_rng(seed).uniform(-4, 4, shape))


def plan(shape, dtype="complex128", **options):
    om = trajectory(POINTS, len(shape), seed=0).numpy()
    return mri.NUFFT(om, shape, 1e-12 if dtype == "complex128" else 1e-5, dtype, **options)


def matrix(om, shape):
    """The direct sum, with a column for each pixel."""
    pixels = np.indices(shape).reshape(len(shape), -1).T - np.array(shape) // 2
    return torch.exp(-1j * (om.double() @ torch.from_numpy(pixels).double().T))


def direct(x, om, shape):
    return x.flatten(-len(shape)) @ matrix(om, shape).T


def assert_close(got, expected, tolerance=1e-10):
    assert got.shape == expected.shape
    assert (got - expected).norm() <= tolerance * expected.norm()


def assert_same_gradients(function, reference, inputs, tolerance=1e-10):
    inputs = [value.detach().requires_grad_() for value in inputs]
    got, expected = function(*inputs), reference(*inputs)
    assert_close(got, expected, tolerance)
    direction = random(*got.shape, 1)[..., 0]
    found = torch.autograd.grad(got, inputs, direction.to(got.dtype))
    for pair in zip(found, torch.autograd.grad(expected, inputs, direction), strict=True):
        assert_close(*pair, tolerance)


@pytest.fixture
def plans(monkeypatch):
    """The NUFFTs that are made from here on."""
    made, start = [], mri.NUFFT.__init__

    def counting(self, *args, **kwargs):
        start(self, *args, **kwargs)
        made.append(self)

    monkeypatch.setattr(mri.NUFFT, "__init__", counting)
    return made


@pytest.mark.parametrize("shape", [(5,), (6, 3), (3, 1), (3, 4, 5)])
@pytest.mark.parametrize("precision", ["float64", "float32"])
@pytest.mark.parametrize("dtype, tolerance", [("complex128", 1e-10), ("complex64", 3e-5)])
def test_gradients_equal_those_of_the_direct_sum(shape, precision, dtype, tolerance):
    om = trajectory(11, len(shape)).to(getattr(torch, precision))  # not the plan's 7 points
    tolerance = max(tolerance, torch.finfo(om.dtype).eps)
    fourier, sense = ops.TorchNUFFT(plan(shape, dtype)), ops.TorchSense(plan(shape, dtype))
    x, maps, y = random(2, *shape), random(2, 3, *shape), random(2, 3, 11)

    def adjoint(y, om):
        return (y @ matrix(om, shape).conj()).unflatten(-1, shape)

    for function, reference, *inputs in [
        (fourier, lambda x, om: direct(x, om, shape), x[0]),
        (fourier.adjoint, adjoint, y),
        (sense, lambda x, maps, om: direct(maps * x[:, None], om, shape), x, maps),
        (sense.adjoint, lambda y, maps, om: (maps.conj() * adjoint(y, om)).sum(1), y, maps),
    ]:
        assert_same_gradients(function, reference, [*inputs, om], tolerance)


@pytest.mark.parametrize("name", ["forward", "adjoint", "real", "sense", "combine", "only om"])
def test_gradcheck(name):
    fourier, sense = ops.TorchNUFFT(plan((3, 2))), ops.TorchSense(plan((3, 2)))
    x, maps, y, om = random(2, 3, 2), random(2, 3, 2), random(1, 2, 3), trajectory(3, 2)
    function, *inputs = {
        "forward": (fourier, x, om),
        "adjoint": (fourier.adjoint, y, om),
        "real": (fourier, x.real.clone(), om),
        "sense": (sense, x[0], maps, om),
        "combine": (sense.adjoint, y, maps, om),
        "only om": (lambda om: fourier.adjoint(fourier(x, om=om), om=om), om),
    }[name]
    inputs = [value.clone().requires_grad_() for value in inputs]
    assert torch.autograd.gradcheck(function, inputs, check_forward_ad=True)
    assert torch.autograd.gradgradcheck(function, inputs, fast_mode=True, check_fwd_over_rev=True)


def test_function_transforms():
    shape = (4, 3)
    fourier, x, oms = ops.TorchNUFFT(plan(shape)), random(2, *shape), trajectory(2, 5, 2)

    def reference(x, om):
        return direct(x, om, shape)

    def derived(function):
        def loss(x, om):
            return function(x, om).abs().square().sum()

        gradient = torch.func.grad(loss, 1)
        return [
            torch.vmap(function)(x, oms),
            torch.vmap(function, (None, 2))(x, oms.permute(1, 2, 0)),
            torch.vmap(gradient, (0, None))(x, oms[0]),
            torch.vmap(gradient)(x, oms),
            torch.func.hessian(lambda om: loss(x, om))(oms[0]),
        ]

    for pair in zip(derived(fourier), derived(reference), strict=True):
        assert_close(*pair)
    assert_same_gradients(torch.vmap(fourier), torch.vmap(reference), [x, oms])


def test_a_plan_is_made_only_when_the_values_change(plans):
    fourier = ops.TorchNUFFT(mri.NUFFT(np.zeros((1, 2)), (4, 3), 1e-7, "complex128", threads=1))
    x, om = random(4, 3).requires_grad_(), torch.nn.Parameter(trajectory(5, 2))
    plans.clear()
    fourier.adjoint(fourier(x, om), om.clone()).abs().sum().backward()
    (made,) = plans
    assert (made.shape, made.eps, made.dtype, made.threads) == ((4, 3), 1e-7, "complex128", 1)
    om.data[2, 1] += 1e-3  # which PyTorch's own version counter does not see
    assert_close(fourier(x, om), direct(x, om, (4, 3)), 1e-6)
    assert len(plans) == 2
    assert_close(fourier(x), x.sum()[None], 1e-6)


@pytest.mark.parametrize("precision", ["float64", "float32"])
def test_backward_uses_the_trajectory_of_its_own_call(precision, plans):
    fourier, x = ops.TorchNUFFT(plan((4, 3))), random(4, 3).requires_grad_()
    om = trajectory(5, 2).to(getattr(torch, precision)).requires_grad_()
    plans.clear()
    losses, expected = [], []
    for _ in range(2):
        losses.append(fourier(x, om).abs().sum())
        expected.append(torch.autograd.grad(direct(x, om, (4, 3)).abs().sum(), (x, om)))
        with torch.no_grad():
            om += 0.5
    for loss, gradients in zip(losses, expected, strict=True):
        for pair in zip(torch.autograd.grad(loss, (x, om)), gradients, strict=True):
            assert_close(*pair, 1e-6)
    assert len(plans) == 2


def test_an_image_is_kept_only_for_the_trajectorys_gradient():
    fourier, om = ops.TorchNUFFT(plan((5,))), trajectory(4, 1)
    x = random(5).requires_grad_()
    image = x.clone()
    y = fourier(image, om)
    image.zero_()
    y.mul_(2).real.sum().backward()
    assert_close(x.grad, 2 * matrix(om, (5,)).conj().sum(0))
    y = fourier(image, om.requires_grad_())
    image.zero_()
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.real.sum().backward()


def test_flat_transposed_and_empty_arguments():
    line, x = ops.TorchNUFFT(plan((5,))), random(2, 5)
    assert_same_gradients(line, lambda x, om: direct(x, om[:, None], (5,)), [x, trajectory(4)])
    fourier, x = ops.TorchNUFFT(plan((4, 3))), random(4, 3)
    assert_same_gradients(
        lambda x, om: fourier(x.conj(), om.mT),
        lambda x, om: direct(x.conj(), om.mT, (4, 3)),
        [x, trajectory(2, 6)],
    )
    for images, points in [(0, 5), (2, 0)]:
        om = trajectory(points, 2).requires_grad_()
        y = fourier(random(images, 4, 3), om)
        y.real.sum().backward()
        assert y.shape == (images, points) and om.grad.equal(torch.zeros_like(om))


@pytest.mark.parametrize("name", ["sense", "frames", "sense of frames", "off-resonance"])
def test_a_nufft_inside_other_operators(name):
    shape, rng = (4, 3), np.random.default_rng(0)
    maps, frames = random(3, *shape), mri.Frames([plan(shape)] * 2)
    field, times = rng.uniform(-50, 50, shape), np.linspace(0, 0.01, POINTS)
    drift = torch.from_numpy(np.exp(-2j * np.pi * np.outer(times, field)))

    def coils(x, om):
        return direct(maps * x.unsqueeze(-3), om, shape)

    def by_frame(function):
        return lambda x, om: torch.stack([function(x[:, t], om[t]) for t in range(2)], 1)

    operator, reference = {
        "sense": (mri.Sense(plan(shape), maps.numpy()), coils),
        "frames": (frames, by_frame(lambda x, om: direct(x, om, shape))),
        "sense of frames": (mri.Sense(frames, maps.numpy()), by_frame(coils)),
        "off-resonance": (
            mri.OffResonance(plan(shape), field, times, eps=1e-11),
            lambda x, om: x.flatten(1) @ (drift * matrix(om, shape)).T,
        ),
    }[name]
    module, x = ops.TorchNUFFT(operator), random(2, *operator.shape)
    om, before = trajectory(*operator.shape[:-2], POINTS, 2), module(x)
    assert_same_gradients(module, reference, [x, om], 1e-9)
    for function, values in [(module, x), (module.adjoint, before)]:
        inputs = [values.clone().requires_grad_(), om.requires_grad_()]
        assert torch.autograd.gradcheck(function, inputs, fast_mode=True, check_forward_ad=True)
    assert module(x).equal(before)
    if name == "sense of frames":
        sense = ops.TorchSense(frames)
        assert_same_gradients(lambda x, om: sense(x, maps, om), reference, [x, om])
        assert_same_gradients(
            lambda y, om: sense.adjoint(y, maps, om), module.adjoint, [before, om]
        )


def test_copies_leave_the_latest_plan_behind():
    sense, x, maps = ops.TorchSense(plan((4, 3))), random(4, 3), random(2, 4, 3)
    om = trajectory(5000, 2).requires_grad_()
    expected = sense(x, maps, om)
    assert len(pickle.dumps(sense)) < 5000 and not sense.state_dict()
    for twin in (copy.deepcopy(sense), pickle.loads(pickle.dumps(sense))):
        assert twin(x, maps, om).equal(expected)


def test_learning_a_trajectory_lowers_the_error():
    image, start = torch.from_numpy(mri.phantom((16, 16))), mri.radial(6, 16)
    fourier = ops.TorchNUFFT(mri.NUFFT(start, (16, 16)))
    om = torch.nn.Parameter(torch.tensor(start, dtype=torch.float32))
    optimiser, errors = torch.optim.Adam([om], lr=0.02), []
    for _ in range(40):
        optimiser.zero_grad()
        loss = (fourier.adjoint(fourier(image, om), om) / image.numel() - image).norm()
        loss.backward()
        optimiser.step()
        errors.append(loss.item())
    assert errors[-1] < 0.5 * errors[0]
    # The loss is no artefact of the module: the direct sum on the learned points has it too.
    a = matrix(om.detach(), (16, 16))
    error = (a.mH @ a @ image.flatten().to(a.dtype) / image.numel() - image.flatten()).norm()
    assert error < 0.5 * errors[0]


def test_wrong_trajectories():
    nufft, x, om = plan((4, 3)), random(4, 3), trajectory(5, 2)
    fourier, broken = ops.TorchNUFFT(nufft), om.clone()
    broken[3, 1] = torch.nan
    for wrong, error, message in [
        (om.numpy(), TypeError, "om must be a tensor, not ndarray"),
        (om + 0j, TypeError, "om must hold real numbers"),
        (om.T, ValueError, r"shape \(M, 2\), not \(2, 5\)\. It seems to be transposed"),
        (om[:, 0], ValueError, r"shape \(M, 2\), not \(5,\)"),
        (om[0, 0], ValueError, r"shape \(M, 2\), not \(\)"),
        (om[None], ValueError, "torch.vmap"),
        (broken, ValueError, r"om must be finite, but holds nan at index \(3, 1\)"),
    ]:
        for call, values in [(fourier, x), (fourier.adjoint, random(5))]:
            with pytest.raises(error, match=message):
                call(values, wrong)
    with pytest.raises(ValueError, match=r"y must have shape \(\.\.\., 5\)"):
        fourier.adjoint(random(POINTS), om)
    assert_close(fourier(x, om), direct(x, om, (4, 3)))

    class Flipped(mri.NUFFT):
        def forward(self, x):
            return super().forward(np.flip(x))

    cartesian = mri.Cartesian((4, 3))
    off_resonance = mri.OffResonance(nufft, np.ones((4, 3)), np.zeros(POINTS))
    for operator, error, message in [
        (cartesian, TypeError, "Cartesian, which has no trajectory"),
        (mri.Sense(cartesian, np.ones((2, 4, 3))), TypeError, "Cartesian, which has no trajectory"),
        (Flipped(nufft.om, (4, 3)), TypeError, "Flipped: it overrides a method"),
        (mri.Frames([nufft] * 3), ValueError, r"shape \(3, M, 2\), not \(5, 2\)"),
        (mri.Frames([mri.Frames([nufft])]), TypeError, "one NUFFT for each frame"),
        (off_resonance, ValueError, "om must have 7 samples"),
    ]:
        with pytest.raises(error, match=message):
            ops.TorchNUFFT(operator)(random(*operator.shape), om)


def test_forward_mode_can_be_nested():
    om, x = trajectory(POINTS, 1), random(4)
    module, places = ops.TorchNUFFT(plan((4,))), torch.arange(4.0).double() - 2

    def hessian(transform):
        return torch.func.jacfwd(torch.func.jacfwd(lambda om: (transform(om).real ** 2).sum()))(om)

    expected = hessian(lambda om: torch.exp(-1j * om * places) @ x)
    torch.testing.assert_close(hessian(lambda om: module(x, om)), expected, atol=1e-6, rtol=1e-6)
