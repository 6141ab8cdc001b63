"""vLLM's CPU platform, changed to choose a back end as its GPU platforms do.

The real one ignores the choice, and needs a build of vLLM for the CPU, which PyPI lacks.
"""

from vllm.platforms.cpu import CpuPlatform


def checked(backend, reasons):
    if reasons:
        raise ValueError(f"{backend.name} cannot serve this: {reasons}")
    return backend


class HostPlatform(CpuPlatform):
    @classmethod
    def import_kernels(cls):
        import bookkeeping  # noqa: F401

    @classmethod
    def uses_standalone_cpu_model_runner(cls):
        """It is the runner that needs no Triton."""
        return True

    @classmethod
    def check_and_update_config(cls, vllm_config):
        """The base's would turn off chunked prefill and prefix caching for a latent cache."""
        vllm_config.parallel_config.worker_cls = "vllm.v1.worker.cpu_worker.CPUWorker"
        vllm_config.scheduler_config.async_scheduling = False
        vllm_config.compilation_config.cudagraph_capture_sizes = []

    @classmethod
    def get_attn_backend_cls(cls, selected_backend, attn_selector_config, num_heads=None):
        asked = attn_selector_config._asdict()
        reasons = selected_backend.get_class().validate_configuration(
            device_capability=None, **asked
        )
        return checked(selected_backend, reasons).get_path()

    @classmethod
    def get_mla_prefill_backend_cls(cls, mla_selector_config):
        from vllm.config import get_current_vllm_config

        selected = get_current_vllm_config().attention_config.mla_prefill_backend
        reasons = selected.get_class().validate_configuration(None, mla_selector_config)
        return checked(selected, reasons).get_class()
