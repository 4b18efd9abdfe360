"""A processor to compile for, and LLVM's steps from IR to an object file and to running code."""

from __future__ import annotations

import functools
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import llvmlite.binding as llvm

from glassnet.backends.cpu.cache import cached
from glassnet.backends.cpu.machine import Machine
from glassnet.errors import GlassnetError

_lock = threading.RLock()  # LLVM's own would stay locked in a child that is forked while it compiles
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)

_PROBE = """define void @probe(ptr %p) {
  %x = load <16 x float>, ptr %p
  %y = fmul <16 x float> %x, %x
  store <16 x float> %y, ptr %p
  ret void
}"""


@dataclass(frozen=True)
class Target:
    triple: str
    cpu: str = ""
    features: str = ""

    @staticmethod
    def host() -> Target:
        """This machine's processor, or the older one that GLASSNET_CPU names."""
        return _host(os.environ.get("GLASSNET_CPU"))

    @property
    def architecture(self) -> str:
        return self.triple.split("-")[0]

    @property
    def older(self) -> list[str]:
        """The baselines for AVX2 and SSE2, if their code runs here too."""
        return [cpu for cpu, feature in [("haswell", "+avx2"), ("x86-64", "+sse2")] if feature in self.features]

    def llvm_machine(self) -> llvm.TargetMachine:
        llvm.initialize_all_targets()
        llvm.initialize_all_asmprinters()
        try:
            target = llvm.Target.from_triple(self.triple)
        except RuntimeError:
            raise GlassnetError(f"LLVM knows no target {self.triple!r}; try one like aarch64-linux-gnu") from None
        relocation = "static" if self.architecture.startswith("wasm") else "pic"
        return target.create_target_machine(self.cpu, self.features, opt=2, reloc=relocation, codemodel="small")

    @functools.cached_property
    def machine(self) -> Machine:
        """The registers that LLVM uses here show the width of the vectors."""
        with self._parsed(_PROBE) as (module, machine):
            assembly = machine.emit_assembly(module)
        if self.architecture == "x86_64":
            return Machine(16, 32) if "zmm" in assembly else Machine(8 if "ymm" in assembly else 4, 16)
        return Machine(4, 32 if self.architecture in ("aarch64", "arm64") else 16)

    @contextmanager
    def _parsed(self, ir: str) -> Iterator[tuple[llvm.ModuleRef, llvm.TargetMachine]]:
        """In a context of its own, as one never frees its constants."""
        with (
            _lock,
            self.llvm_machine() as machine,
            llvm.create_context() as context,
            llvm.parse_assembly(ir, context) as module,
        ):
            module.triple, module.data_layout = self.triple, str(machine.target_data)
            module.verify()
            yield module, machine

    def compile(self, ir: str) -> bytes:
        """The emitter has done the vectorising and unrolling, so few passes are needed, and compiling is quick."""

        def make() -> bytes:
            with self._parsed(ir) as (module, machine), llvm.create_new_module_pass_manager() as passes:
                passes.add_sroa_pass()
                passes.add_loop_rotate_pass()
                passes.add_simplify_cfg_pass()
                with llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options()) as builder:
                    passes.run(module, builder)
                return machine.emit_object(module)

        return cached(f"{self} {llvm.llvm_version_info} {ir}", make)

    def load(self, ir: str) -> llvm.ExecutionEngine:
        """The code lives as long as the engine does."""
        code = self.compile(ir)
        with _lock:
            engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), self.llvm_machine())
            engine.add_object_file(llvm.ObjectFileRef.from_data(code))
            engine.finalize_object()
        return engine


@functools.cache
def _host(cpu: str | None) -> Target:
    host = Target(llvm.get_process_triple(), llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten())
    if cpu and cpu not in host.older:  # LLVM would end the process, or the code would
        raise GlassnetError(f"GLASSNET_CPU must be unset or one of {host.older} on this machine, got {cpu!r}")
    return Target(host.triple, cpu) if cpu else host
