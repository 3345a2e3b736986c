"""Enforce CUDA's device placement rules on a CPU."""

from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves


class FakeDevice(str):
    type, index = "cpu", None


GPU = FakeDevice("cpu")
"""torch treats this as the CPU. `FakeGpuMode` distinguishes it by object identity."""

_CROSS_DEVICE_FUNCTIONS = {"copy_", "__set__", "_has_compatible_shallow_copy_type"}
_INDEXING_FUNCTIONS = {"__getitem__", "__setitem__"}


def is_on_gpu(tensor):
    return getattr(tensor.untyped_storage(), "is_on_gpu", False)


class FakeGpuMode(TorchFunctionMode):
    """Raise where CUDA would: on mixed devices, and on converting a GPU tensor to NumPy."""

    def __torch_function__(self, function, _, args=(), kwargs=None):
        kwargs, name = kwargs or {}, function.__name__
        leaves = tree_leaves([args, kwargs])
        tensors = [leaf for leaf in leaves if isinstance(leaf, Tensor)]
        has_gpu_tensor = any(map(is_on_gpu, tensors))
        has_gpu_argument = any(leaf is GPU for leaf in leaves)
        if name == "__get__" and has_gpu_tensor:
            overrides = {"device": GPU, "is_cpu": False}
            if (attribute := function.__self__.__name__) in overrides:
                return overrides[attribute]
        if has_gpu_tensor and name in ("numpy", "__array__"):
            raise TypeError("NumPy cannot read a tensor on the GPU")
        result = function(*args, **kwargs)
        if name == "_parse_to":
            return (GPU, *result[1:]) if has_gpu_argument else result
        if name == "cpu":
            return result.clone()
        is_gpu_operation = has_gpu_tensor and name not in _CROSS_DEVICE_FUNCTIONS
        is_transfer = name in ("to", "as_tensor") and (has_gpu_argument or has_gpu_tensor)
        if is_transfer and not is_on_gpu(result):
            result = result.clone()
        elif is_gpu_operation:
            _check_same_device(name, args, tensors)
        if has_gpu_argument or is_gpu_operation:
            for tensor in tree_leaves(result):
                if isinstance(tensor, Tensor):
                    tensor.untyped_storage().is_on_gpu = True
        return result


def _check_same_device(name, args, tensors):
    """Raise if a tensor is on the CPU. As in CUDA, scalars and indices are exempt."""
    if name in _INDEXING_FUNCTIONS:
        tensors = [value for value in (args[0], *args[2:]) if isinstance(value, Tensor)]
    if any(tensor.dim() and not is_on_gpu(tensor) for tensor in tensors):
        raise RuntimeError(f"{name} got tensors on the CPU and on the GPU")
