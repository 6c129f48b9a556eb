"""Run by the target check-toy, which names the folders of `toy` and of LLVM's tools."""
# ruff: noqa: F821

import os

import lit.formats

build, llvm = lit_config.params["build"], lit_config.params["llvm"]

config.name = "Toy"
config.test_format = lit.formats.ShTest(execute_external=False)
config.suffixes = [".toy"]
config.test_source_root = os.path.dirname(__file__)
config.test_exec_root = os.path.join(build, "toy-tests")
# conda-forge keeps FileCheck and its kin in libexec.
config.environment["PATH"] = os.pathsep.join(
    [build, llvm, f"{llvm}/../libexec/llvm", os.environ["PATH"]]
)
