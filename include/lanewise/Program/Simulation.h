//===- Simulation.h - Runs a module on the simulator ------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_PROGRAM_SIMULATION_H
#define LANEWISE_PROGRAM_SIMULATION_H

#include "lanewise/Pipelines/Pipeline.h"
#include "lanewise/Program/SimulatorOptions.h"
#include "mlir/IR/BuiltinOps.h"

#include <array>

namespace mlir::lane {

/// An array in the caller's memory. A scalar is one with no sizes.
struct HostArray {
  /// Of floats, doubles, bools or integers. What is `const` is never written.
  template <typename T>
  HostArray(T *data, ArrayRef<int64_t> sizes = {},
            ArrayRef<int64_t> strides = {})
      : HostArray((std::is_floating_point_v<T> ? "f" : "i") +
                      std::to_string(std::is_same_v<const T, const bool>
                                         ? 1
                                         : 8 * sizeof(T)),
                  data, sizes, strides) {
    static_assert(std::is_arithmetic_v<T>, "name the element type first");
    isReadOnly = std::is_const_v<T>;
  }

  /// Of any element type, as MLIR spells it, such as `bf16`.
  HostArray(std::string element, const void *data, ArrayRef<int64_t> sizes = {},
            ArrayRef<int64_t> strides = {})
      : element(std::move(element)), data(data), sizes(sizes),
        strides(strides) {}

  /// An integer type serves for any other that takes as many bytes.
  std::string element;
  /// The first element.
  const void *data;
  /// Strides count elements. With none, the array is dense and row-major.
  std::vector<int64_t> sizes, strides;
  bool isReadOnly = false;
};

namespace detail {
struct SimulationState;
} // namespace detail

/// A module that is compiled for the simulator. Its global variables keep their
/// values from call to call. It needs no context, and serves one thread at a
/// time.
///
/// The simulator works on copies, so a call that fails changes no array. After
/// a fault of the program, as against a refused argument, every call fails.
class Simulation {
public:
  /// `module` stays as it is. Errors are diagnostics.
  static FailureOr<Simulation> compile(ModuleOp module,
                                       const ProgramOptions &options,
                                       const SimulatorOptions &simulator = {});
  Simulation(Simulation &&) noexcept;
  Simulation &operator=(Simulation &&) noexcept;
  ~Simulation();

  /// Calls a public host function. `results` has an array for each of its
  /// results in order, but for those that are stored over a donated argument.
  llvm::Error call(StringRef function, ArrayRef<HostArray> arguments,
                   ArrayRef<HostArray> results = {});

  /// The sizes that each of those arrays must have, for these arguments.
  llvm::Expected<std::vector<std::vector<int64_t>>>
  getResultSizes(StringRef function, ArrayRef<HostArray> arguments);

  llvm::Error launch(StringRef kernel, std::array<int64_t, 3> grid,
                     std::array<int64_t, 3> block,
                     ArrayRef<HostArray> arguments);

  /// For the tools.
  detail::SimulationState &getState() { return *state; }

private:
  Simulation();

  std::unique_ptr<detail::SimulationState> state;
};

} // namespace mlir::lane

#endif // LANEWISE_PROGRAM_SIMULATION_H
