import copy

import numpy as np
import pytest

from feedline import mri
from support.peers import peer

torch = peer("torch")
ops = peer("feedline.integrations.torch")

SHAPES = [(5,), (4, 3), (3, 1), (2, 3, 4)]
POINTS = 7


def random(*shape):
    generator = torch.Generator().manual_seed(sum(shape))
    return torch.randn(shape, dtype=torch.complex128, generator=generator)


def plan(shape, dtype="complex128"):
    om = np.random.default_rng(0).uniform(-np.pi, np.pi, (POINTS, len(shape)))
    return mri.NUFFT(om, shape, 1e-12 if dtype == "complex128" else 1e-5, dtype)


def matrix(nufft):
    """The direct sum, with a column for each pixel."""
    pixels = np.indices(nufft.shape).reshape(len(nufft.shape), -1).T - np.array(nufft.shape) // 2
    return torch.from_numpy(np.exp(-1j * nufft.om @ pixels.T))


def assert_close(got, expected, tolerance=1e-10):
    assert got.shape == expected.shape
    assert (got - expected).norm() <= tolerance * expected.norm()


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("dtype, tolerance", [("complex128", 1e-10), ("complex64", 2e-5)])
def test_the_operators_equal_the_direct_sum_with_maps_for_each_example(shape, dtype, tolerance):
    nufft = plan(shape, dtype)
    a, sense, weights = matrix(nufft), ops.TorchSense(nufft), random(POINTS).abs()
    x, maps, y = random(2, *shape), random(2, 3, *shape), random(2, 3, POINTS)

    def adjoint(y):
        return (maps.conj() * (y @ a.conj()).reshape(maps.shape)).sum(1)

    forward = (maps * x[:, None]).flatten(2) @ a.T
    assert_close(sense(x, maps), forward, tolerance)
    assert_close(sense.adjoint(y, maps), adjoint(y), tolerance)
    assert_close(
        ops.Toeplitz(nufft, weights=weights)(x, maps), adjoint(weights * forward), tolerance
    )
    normal = ops.Toeplitz(nufft)(x)
    assert_close(normal, (x.flatten(1) @ a.T @ a.conj()).reshape(x.shape), tolerance)
    assert normal.dtype == sense(x, maps).dtype == getattr(torch, dtype)
    shared = torch.from_numpy(mri.Sense(nufft, maps[0].numpy()).forward(x.numpy()))
    assert_close(sense(x, maps[0]), shared, tolerance)


def test_cartesian_sampling():
    rng = np.random.default_rng(0)
    cartesian, weights = mri.Cartesian((5, 4), [1, 0, 1, 1], dtype="complex128"), rng.random((5, 4))
    x, maps, sense = random(2, 5, 4), random(2, 3, 5, 4), ops.TorchSense(cartesian)
    expected = sense.adjoint(torch.from_numpy(weights) * sense(x, maps), maps)
    assert_close(ops.Toeplitz(cartesian, weights=weights)(x, maps), expected)
    assert torch.autograd.gradcheck(ops.TorchNUFFT(cartesian), x.requires_grad_())


# PyTorch's forward mode loads some of its rules through its own deprecated compiler.
@pytest.mark.filterwarnings("ignore:.*torch.jit.script")
@pytest.mark.parametrize("name", ["forward", "adjoint", "real", "sense", "combine", "toeplitz"])
def test_gradcheck(name):
    nufft = plan((3, 2))
    fourier, sense = ops.TorchNUFFT(nufft), ops.TorchSense(nufft)
    x, maps, y = random(2, 3, 2), random(2, 2, 3, 2), random(2, 2, POINTS)
    function, *inputs = {
        "forward": (fourier, x),
        "adjoint": (fourier.adjoint, y),
        "real": (fourier, x.real.clone()),
        "sense": (sense, x, maps),
        "combine": (sense.adjoint, y, maps),
        "toeplitz": (ops.Toeplitz(nufft), x, maps),
    }[name]
    inputs = [value.requires_grad_() for value in inputs]
    assert torch.autograd.gradcheck(function, inputs, check_forward_ad=True)
    assert torch.autograd.gradgradcheck(function, inputs, fast_mode=True)


def test_views_vmap_copies_and_empty_batches():
    nufft = plan((4, 3))
    fourier, x = ops.TorchNUFFT(nufft), random(3, 4, 2)
    view = x.permute(2, 1, 0).conj()
    assert_close(copy.deepcopy(fourier)(view), view.flatten(1) @ matrix(nufft).T)
    assert_close(torch.vmap(fourier, 2)(x.transpose(0, 1)), fourier(x.permute(2, 1, 0)))
    assert fourier(random(0, 4, 3)).shape == (0, POINTS)
    assert ops.Toeplitz(nufft)(random(0, 4, 3)).shape == (0, 4, 3)


def test_a_result_can_be_changed_in_place():
    x = random(5).requires_grad_()
    ops.TorchNUFFT(plan((5,)))(x).mul_(2).real.sum().backward()
    assert_close(x.grad, 2 * matrix(plan((5,))).conj().sum(0))


def test_toeplitz_stays_on_its_device_and_needs_no_plan():
    with plan((4, 3), "complex64") as nufft:
        normal = ops.Toeplitz(nufft).to("meta")
    x = torch.empty(2, 4, 3, device="meta", requires_grad=True)
    normal(x, torch.empty(2, 5, 4, 3, dtype=torch.complex64, device="meta")).abs().sum().backward()
    assert x.grad.is_meta and not normal.state_dict()


def test_wrong_arguments():
    nufft = plan((4, 3))
    sense, x, maps = ops.TorchSense(nufft), random(2, 4, 3), random(2, 5, 4, 3)
    with pytest.raises(TypeError, match="nufft must be a NUFFT"):
        ops.TorchNUFFT(nufft.om)
    with pytest.raises(TypeError, match="x must be a tensor, not ndarray"):
        sense(x.numpy(), maps)
    with pytest.raises(ValueError, match="view_as_complex"):
        sense(torch.view_as_real(x), maps)
    for images, wrong in [(x, maps[0, 0]), (x, random(3, 5, 4, 3)), (x[:, None], maps)]:
        for operator in (sense, ops.Toeplitz(nufft)):
            with pytest.raises(ValueError, match=r"maps must have shape \(coils, 4, 3\) or \(2, "):
                operator(images, wrong)
    with pytest.raises(ValueError, match="for 5 coils"):
        sense.adjoint(random(2, 1, POINTS), maps)
    with pytest.raises(ValueError, match="no gradient for its weights"):
        ops.Toeplitz(nufft, weights=torch.ones(POINTS, requires_grad=True))
    with pytest.raises(ValueError, match="must not be negative"):
        ops.Toeplitz(nufft, weights=-np.ones(POINTS))


@pytest.mark.parametrize("dtype", ["complex64", "complex128"])
@pytest.mark.parametrize("cast", ["half", "bfloat16", "float", "double"])
def test_a_models_precision_leaves_the_operators_alone(dtype, cast):
    nufft, x, maps = plan((4, 3), dtype), random(4, 3), random(2, 4, 3)
    toeplitz = ops.Toeplitz(nufft, weights=np.full(POINTS, 1e6))
    model = torch.nn.ModuleList([toeplitz, ops.TorchSense(nufft), ops.TorchNUFFT(nufft)])
    before = [model[0](x, maps), model[1](x, maps), model[2](x)]
    getattr(model, cast)().to(getattr(torch, cast))
    assert all(map(torch.equal, before, [model[0](x, maps), model[1](x, maps), model[2](x)]))
    assert not list(model.buffers()) and not model.load_state_dict({}).missing_keys
