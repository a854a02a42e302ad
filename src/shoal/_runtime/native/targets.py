"""The processors for which code is compiled: this one, and the portable levels of x86-64."""

import functools
from typing import Any, NamedTuple

from shoal._core.interrupts import defer_interrupts

_V2 = "64bit cmov cx8 cx16 fxsr mmx popcnt sahf sse sse2 sse3 sse4.1 sse4.2 ssse3"
_V3 = f"{_V2} avx avx2 bmi bmi2 f16c fma lzcnt movbe xsave"
_V4 = f"{_V3} avx512bw avx512cd avx512dq avx512f avx512vl"
LEVELS = {"x86-64-v4": _V4, "x86-64-v3": _V3, "x86-64-v2": _V2}  # the fastest first


class Target(NamedTuple):
    """A processor in LLVM's terms. `features` is like "+avx2,-avx512f"."""

    triple: str
    name: str
    features: str

    @property
    def enabled(self) -> set[str]:
        return {feature[1:] for feature in self.features.split(",") if feature.startswith("+")}

    def machine(self) -> Any:
        import llvmlite.binding as llvm

        host()  # it initializes LLVM
        target = llvm.Target.from_triple(self.triple)
        return target.create_target_machine(self.name, self.features, jit=True)


@functools.cache
@defer_interrupts()
def host() -> Target:
    import llvmlite.binding as llvm

    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    features = llvm.get_host_cpu_features().flatten()
    return Target(llvm.get_process_triple(), llvm.get_host_cpu_name(), features)


def level(name: str) -> Target:
    return Target(host().triple, name, ",".join(f"+{feature}" for feature in LEVELS[name].split()))


@functools.cache
def supported_levels() -> list[Target]:
    """Return the levels whose every instruction this processor has, the fastest first."""
    return [target for target in map(level, LEVELS) if target.enabled <= host().enabled]


_chosen: list[Target] = []


def choose(target: Target) -> None:
    """Make this process compile for a given processor. It must then run no compiled code."""
    _chosen[:] = [target]


def is_chosen() -> bool:
    return bool(_chosen)


def current() -> Target:
    """Return the processor for which this process compiles."""
    return _chosen[0] if _chosen else host()
