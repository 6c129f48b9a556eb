"""Run by the target check-lanewise, which names the folders of the tools."""

import os
import shutil
from pathlib import Path

import lit.formats

root = Path(__file__).resolve().parents[1]
tools = Path(os.environ.get("LANEWISE_BIN", root / "build/bin"))
llvm = os.environ.get("LANEWISE_LLVM_BIN", "/usr/lib/llvm-22/bin")

config.name = "Lanewise"
config.test_format = lit.formats.ShTest(execute_external=False)
config.suffixes = [".mlir"]
config.excludes = ["Format", "Python", "Runtime", "package", "values"]
config.test_source_root = str(root / "test")
config.test_exec_root = str(tools.parent / "test")
config.substitutions += [
    ("%plugin", str(tools.parent / "lib/LanePlugin.so")),
    ("%hip", str(tools.parent / "lib/libLanewiseHip.so")),
    ("%root", str(root)),
]

# No test may find a device library, which would hide a missing expansion.
# conda-forge keeps FileCheck and its kin in libexec.
config.environment["PATH"] = os.pathsep.join(
    [str(tools), llvm, f"{llvm}/../libexec/llvm", os.environ["PATH"]]
)
config.environment["CUDA_HOME"] = config.environment["ROCM_PATH"] = "/nonexistent"
config.environment["CUDA_VISIBLE_DEVICES"] = config.environment["HIP_VISIBLE_DEVICES"] = ""
config.environment |= {
    name: os.environ[name] for name in os.environ if name.endswith("SAN_OPTIONS")
}
if shutil.which("ptxas"):
    config.available_features.add("ptxas")
