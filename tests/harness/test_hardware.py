import pytest
import torch

from latentbench import Placement
from latentbench.utils import hardware
from latentbench.utils.hardware import parse_processor_name
from latentbench_models.shared import torch_framework

CGROUP_VERSION_1 = {
    "membership": "4:memory:/job/step\n2:cpu,cpuacct:/job/step\n",
    "cpu,cpuacct/job/cpu.cfs_quota_us": "350000\n",
    "cpu,cpuacct/job/cpu.cfs_period_us": "100000\n",
    "cpu,cpuacct/job/step/cpu.cfs_quota_us": "-1\n",
    "cpu,cpuacct/job/step/cpu.cfs_period_us": "100000\n",
    "memory/memory.limit_in_bytes": f"{2**63 - 4096}\n",
    "memory/job/step/memory.limit_in_bytes": f"{2**29}\n",
}
CGROUP_VERSION_2 = {
    "membership": "0::/job/step\n",
    "job/cpu.max": "350000 100000\n",
    "job/step/cpu.max": "max 100000\n",
    "job/memory.max": f"{2**29}\n",
    "job/step/memory.max": "max\n",
}


def test_parse_processor_name_distinguishes_cpu_generations():
    cpuinfo = "processor\t: 0\ncpu family\t: {}\nmodel\t\t: 1\nmodel name\t: AMD EPYC\n"
    assert parse_processor_name(cpuinfo.format(23)) == "AMD EPYC (family 23, model 1)"
    assert parse_processor_name(cpuinfo.format(25)) == "AMD EPYC (family 25, model 1)"


def test_parse_processor_name_returns_none_for_arm_cpuinfo():
    assert parse_processor_name("processor\t: 0\nCPU implementer\t: 0x41\n") is None


@pytest.mark.parametrize("files", [CGROUP_VERSION_1, CGROUP_VERSION_2])
def test_capacity_respects_limits_of_cgroup_and_its_ancestors(tmp_path, monkeypatch, files):
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(content)
    monkeypatch.setattr(hardware, "_CGROUP_ROOT", tmp_path)
    monkeypatch.setattr(hardware, "_CGROUP_MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr("psutil.cpu_count", lambda logical: 64)
    monkeypatch.setattr("os.process_cpu_count", lambda: 64)
    assert (hardware.get_core_count(), hardware.get_memory_gb.__wrapped__()) == (3, 0.5)


def test_processor_name_on_macos_is_chip_name(monkeypatch):
    monkeypatch.setattr("sys.platform", "darwin")
    monkeypatch.setattr("subprocess.check_output", lambda *_, **__: "Apple M3 Pro\n")
    assert hardware.get_processor_name.__wrapped__() == "Apple M3 Pro"


def test_torch_adapter_names_gpu_only_if_model_allocated_on_it(monkeypatch):
    framework, placement = torch_framework.TorchFramework(), Placement("cuda", gpus=1)
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda: "Fake GPU")
    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: True)
    monkeypatch.setattr(torch.cuda, "memory_stats", lambda: {"allocation.all.allocated": 0})
    assert framework.accelerator(placement) is None
    monkeypatch.setattr(torch.cuda, "memory_stats", lambda: {"allocation.all.allocated": 1})
    assert framework.accelerator(placement) == "Fake GPU"


def test_torch_adapter_requests_deterministic_cuda_kernels_without_raising(monkeypatch):
    calls, create_ones = [], torch.ones
    monkeypatch.setattr("os.environ", {})
    monkeypatch.setattr(torch, "ones", lambda *shape, device, **kw: create_ones(*shape, **kw))
    monkeypatch.setattr(
        torch, "use_deterministic_algorithms", lambda *a, **kw: calls.append((a, kw))
    )
    monkeypatch.setattr(torch, "set_flush_denormal", bool)
    torch_framework.TorchFramework().prepare(Placement("cuda", gpus=1), torch.get_num_threads())
    assert calls == [((True,), {"warn_only": True})]
