"""PyNUFFT's classes. They take NumPy arrays, and the older ones give arrays with `.get()`."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from feedline import mri
from feedline._arguments import integer, one_of
from feedline.compat.pynufft._devices import DeviceArray, DeviceEntry, ReiknaThread, entries
from feedline.compat.pynufft._plan import PynufftPlan
from feedline.compat.pynufft._solvers import solve
from feedline.mri._arrays import Array
from feedline.mri.backends.opencl._devices import find


class NUFFT:
    """A transform on the processor, or on one of `helper.device_list()`.

    With `batch`, images are `Nd + (batch,)` and samples `(M, batch)`. Without it they are `Nd`
    and `(M,)`. Results are complex64. `legacy` changes only the attribute `processor`.
    """

    def __init__(self, device_indx: Any = None, legacy: bool | None = None) -> None:
        wanted = device_indx.device if isinstance(device_indx, DeviceEntry) else device_indx
        self.device = "cpu" if wanted is None else find(wanted)[0]
        self.processor = "cpu" if wanted is None else "hsa_legacy" if legacy else "hsa"
        self.thr = ReiknaThread(self.device)
        self.dtype = np.complex64
        self.Nd: tuple[int, ...] = ()
        self.Kd: tuple[int, ...] = ()
        self.Jd: tuple[int, ...] = ()
        self.batch: int | None = None
        self._planned: PynufftPlan | None = None

    def plan(
        self,
        om: ArrayLike,
        Nd: Any,
        Kd: Any,
        Jd: Any,
        ft_axes: Any = None,
        batch: int | None = None,
        radix: int | None = None,
    ) -> int:
        """Prepare for frequencies `om`, `(M, len(Nd))` in radians, and return 0.

        The error is at most 1e-5 whatever `Kd`, `Jd` and `radix` are, but `Kd` sets the scale of
        `adjoint`.
        """
        plan = PynufftPlan(om, Nd, Kd, Jd, ft_axes, batch, self.device)
        self.release()
        self._planned = plan
        self.Nd, self.Kd, self.Jd, self.batch = plan.Nd, plan.Kd, plan.Jd, plan.coils
        self.ndims, self.Kdprod = len(plan.Nd), plan.cells
        self.ft_axes = tuple(range(self.ndims))
        self.multi_Nd, self.multi_Kd = plan.Nd + plan.tail, plan.Kd + plan.tail
        self.multi_M = (plan.M, *plan.tail)
        self.st = {"Nd": plan.Nd, "Kd": plan.Kd, "Jd": plan.Jd, "M": plan.M, "om": plan.nufft.om}
        return 0

    def forward(self, x: ArrayLike) -> Array:
        """Images to samples, unscaled and without the maps."""
        plan = self._plan
        return self._out(plan.samples_out(plan.nufft.forward(plan.coils_first("x", x, plan.Nd))))

    def adjoint(self, y: ArrayLike) -> Array:
        """Samples to images: the true adjoint divided by `prod(Kd)`."""
        plan = self._plan
        return self._out(plan.coils_last(plan.nufft.adjoint(plan.samples_in(y)) / plan.cells))

    def selfadjoint(self, x: ArrayLike) -> Array:
        """`adjoint(forward(x))`."""
        plan = self._plan
        samples = plan.nufft.forward(plan.coils_first("x", x, plan.Nd))
        return self._out(plan.coils_last(plan.nufft.adjoint(samples) / plan.cells))

    def set_sense(self, coil_profile: ArrayLike) -> None:
        """Take a copy of the coils' sensitivities, `Nd + (batch,)`."""
        plan = self._plan
        plan.sense = mri.Sense(plan.nufft, plan.coils_first("coil_profile", coil_profile, plan.Nd))

    def reset_sense(self) -> None:
        """Make all sensitivities 1, as they are after `plan`."""
        self._plan.sense = None

    def forward_one2many(self, x: ArrayLike) -> Array:
        """One image `Nd` to the samples of every coil."""
        plan = self._plan
        return self._out(plan.samples_out(plan.coil_operator().forward(plan.image(x))))

    def adjoint_many2one(self, y: ArrayLike) -> Array:
        """The mean over coils of `conj(maps) * adjoint(y)`."""
        plan = self._plan
        total = plan.coil_operator().adjoint(plan.samples_in(y))
        return self._out(total / (plan.cells * plan.coils))

    def selfadjoint_one2many2one(self, x: ArrayLike) -> Array:
        """`adjoint_many2one(forward_one2many(x))`."""
        plan = self._plan
        return self._out(plan.coil_operator().normal(plan.image(x)) / (plan.cells * plan.coils))

    def solve(self, y: ArrayLike, solver: str | None = None, *args: Any, **kwargs: Any) -> Array:
        """Images from samples, at the image's own scale.

        "cg", "lsmr", "lsqr", "bicg", "bicgstab", "gmres", "lgmres" and "dc" ignore the maps and
        give an image for each coil. "L1TVOLS" and "L1TVLAD" take `maxiter` and `rho`, use the
        maps and give one image.
        """
        return self._out(solve(self._plan, y, solver, args, kwargs))

    # The three stages of each transform. They compose as PyNUFFT's do, but the correction for the
    # kernel is part of the interpolation here, so `k` is the plain spectrum of the padded image.

    def x2xx(self, x: ArrayLike) -> Array:
        """A copy of the images."""
        plan = self._plan
        return self._out(plan.coils_last(plan.coils_first("x", x, plan.Nd).astype(self.dtype)))

    xx2x = x2xx

    def xx2k(self, xx: ArrayLike) -> Array:
        """Images to their spectra on the grid `Kd`."""
        import scipy.fft

        return self._out(scipy.fft.fftn(self.x2xx(xx), self.Kd, self.ft_axes))

    def k2xx(self, k: ArrayLike) -> Array:
        """The inverse of `xx2k`."""
        import scipy.fft

        plan = self._plan
        spectra = plan.coils_first("k", k, plan.Kd).astype(self.dtype)
        padded = scipy.fft.ifftn(spectra, axes=range(1, len(plan.Kd) + 1))
        corner = tuple(slice(size) for size in (plan.coils, *plan.Nd))
        return self._out(plan.coils_last(padded[corner].copy()))

    def k2y(self, k: ArrayLike) -> Array:
        """Spectra on the grid to samples."""
        return self.forward(self.k2xx(k))

    def y2k(self, y: ArrayLike) -> Array:
        """The adjoint of `k2y`."""
        return self.xx2k(self.adjoint(y))

    def k2y2k(self, k: ArrayLike) -> Array:
        """`y2k(k2y(k))`."""
        return self.y2k(self.k2y(k))

    def to_device(self, x: ArrayLike, shape: Any = None) -> DeviceArray:
        """A complex64 copy that has `.get()`."""
        return self.thr.to_device(np.asarray(x, self.dtype))

    def to_host(self, data: ArrayLike) -> Array:
        """A plain copy."""
        return self.thr.from_device(data)

    def release(self) -> None:
        """Free the plan's memory. `plan` can be called again."""
        plan, self._planned = self._planned, None
        if plan is not None:
            plan.nufft.release()

    @property
    def _plan(self) -> PynufftPlan:
        if self._planned is None:
            raise ValueError("there is no plan, or it was released: call plan(om, Nd, Kd, Jd)")
        return self._planned

    def _out(self, result: Array) -> Array:
        return result


class NUFFT_cpu(NUFFT):
    """The older name of `NUFFT()`."""

    def __init__(self) -> None:
        super().__init__()


class NUFFT_hsa(NUFFT):
    """A transform on a device, numbered as `helper.diagnose(1)` prints them.

    Both values of `API`, "ocl" and "cuda", mean OpenCL. Platforms with GPUs come first.
    """

    def __init__(
        self,
        API: str | None = None,
        platform_number: int | None = None,
        device_number: int | None = None,
        verbosity: int = 0,
    ) -> None:
        one_of("API", API, (None, "ocl", "cuda"))
        platform = integer("platform_number", platform_number or 0)
        device = integer("device_number", device_number or 0)
        found = {(entry.platform_number, entry.device_number): entry for entry in entries()}
        if found and (platform, device) not in found:
            listed = "; ".join(f"{numbers} {entry.device.name}" for numbers, entry in found.items())
            raise ValueError(f"there is no device {device} on platform {platform}, only: {listed}")
        # Asking for "opencl" where there is none raises the error that says why.
        super().__init__(found.get((platform, device), "opencl"))
        if verbosity > 0:
            print(self.thr)

    def offload(self) -> None:
        """`plan` has put everything on the device already."""

    def set_wavefront(self, wf: int) -> None:
        """The kernels choose their own group sizes."""

    def _out(self, result: Array) -> Array:
        return result.view(DeviceArray)


class NUFFT_hsa_legacy(NUFFT_hsa):
    """The same as `NUFFT_hsa`. In PyNUFFT it stores its interpolator in another way."""
