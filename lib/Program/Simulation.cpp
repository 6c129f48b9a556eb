//===- Simulation.cpp - Runs a module on the simulator --------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Program/SimulationState.h"

#include "llvm/IR/Module.h"

using namespace mlir;
using namespace mlir::lane;
using lane::detail::SimulationState;
using launch::Parameter;
using launch::Signature;

FailureOr<Program> lane::compileForSimulator(ModuleOp module,
                                             const ProgramOptions &options,
                                             llvm::LLVMContext &context) {
  loadProgramDialects(*module.getContext());
  CompileOptions all = {options};
  all.forSimulator = true;
  if (all.defaultChip.empty())
    all.defaultChip = "generic";
  OwningOpRef<ModuleOp> copy = module.clone();
  return compileProgram(*copy, all, context);
}

/// No exception leaves the library, as its callers may be built without them.
static llvm::Error attempt(function_ref<void()> work) {
  try {
    work();
  } catch (const std::exception &error) {
    return llvm::createStringError(Twine(error.what()));
  }
  return llvm::Error::success();
}

static bool isInteger(StringRef element) {
  return element == "index" ||
         ((element.consume_front("si") || element.consume_front("ui") ||
           element.consume_front("i")) &&
          element != "1");
}

/// What keeps `array` from holding the elements of `type`. Empty if nothing.
static std::string findMismatch(const Parameter &type, const HostArray &array) {
  if (type.element.empty() || type.bits == 0 || type.bits > 64)
    return "no array can hold that; use scalars of up to 64 bits, or tensors "
           "or strided memrefs of them";
  Parameter given;
  given.bits = 64;
  std::ignore =
      StringRef(array.element).ltrim("sui").getAsInteger(10, given.bits);
  if (array.element != type.element &&
      !(isInteger(array.element) && isInteger(type.element) &&
        given.getElementBytes() == type.getElementBytes()))
    return "got an array of " + array.element + "; give one of " + type.element;
  if (!array.strides.empty() && array.strides.size() != array.sizes.size())
    return "got the strides " + launch::spellTuple(array.strides) +
           "; give one for each size, or none";
  if (llvm::any_of(array.sizes, [](int64_t size) { return size < 0; }))
    return "got a negative size";
  if (!type.isMemRef && !array.sizes.empty())
    return "got the shape " + launch::spellTuple(array.sizes) +
           "; give a scalar no sizes";
  if (!array.data && !llvm::is_contained(array.sizes, 0))
    return "got a null pointer";
  return "";
}

namespace {
/// Gathers the words of one call, and runs it. Its methods throw.
class Call {
public:
  /// A kernel has the six sizes of its launch.
  Call(SimulationState &state, StringRef name, ArrayRef<int64_t> launchSizes,
       ArrayRef<HostArray> arguments);

  std::vector<std::vector<int64_t>> getResultSizes();
  void run(ArrayRef<HostArray> results);

private:
  void add(size_t number, const HostArray &array);
  void simulate(const std::string &symbol, const launch::Frame &whole);

  SimulationState &state;
  const Signature &entry;
  launch::Frame frame;
};
} // namespace

Call::Call(SimulationState &state, StringRef name,
           ArrayRef<int64_t> launchSizes, ArrayRef<HostArray> arguments)
    : state(state),
      entry(launch::findEntry(state.signatures, name.str(), "as its name")),
      frame(entry) {
  if (entry.isKernel == launchSizes.empty())
    throw launch::Error(
        "'" + entry.name + "' is a " +
        (entry.isKernel ? "kernel; launch it" : "host function; call it"));
  if (llvm::any_of(launchSizes, [](int64_t size) { return size < 1; }))
    throw launch::Error("the grid and the block of '" + entry.name + "' are " +
                        launch::spellTuple(launchSizes) +
                        "; give three positive sizes for each");
  if (arguments.size() != entry.countArguments())
    throw launch::Error("'" + entry.name + "' takes " +
                        std::to_string(entry.countArguments()) +
                        " arguments (" + entry.spellArguments() +
                        "), but got " + std::to_string(arguments.size()));
  llvm::append_range(frame.words, launchSizes);
  for (auto [number, argument] : llvm::enumerate(arguments))
    add(number, argument);
}

void Call::add(size_t number, const HostArray &array) {
  launch::Subject subject = {entry, number};
  const Parameter &type = subject.getParameter();
  if (std::string problem = findMismatch(type, array); !problem.empty())
    subject.refuse(problem);
  if (!type.isMemRef) {
    uint64_t word = 0;
    std::memcpy(&word, array.data, type.getElementBytes());
    return frame.words.push_back(word & llvm::maxUIntN(type.bits));
  }
  if (type.isWritten && array.isReadOnly)
    subject.refuse("got a const array, and " + subject.explainWriting());
  frame.addArray(number,
                 {reinterpret_cast<uintptr_t>(array.data), array.sizes,
                  array.strides.empty() ? launch::getDenseStrides(array.sizes)
                                        : array.strides});
}

void Call::simulate(const std::string &symbol, const launch::Frame &whole) {
  if (std::exchange(state.hasFaulted, true))
    throw launch::Error("an earlier call of this simulation has met a fault; "
                        "compile the module again");
  std::vector<uint64_t> words = whole.words;
  std::vector<launch::Block> blocks = whole.listBlocks();
  std::vector<std::string> before(blocks.size());
  std::vector<StringRef> copies;
  for (auto [block, kept] : llvm::zip_equal(blocks, before)) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    std::string_view bytes(reinterpret_cast<const char *>(block.start),
                           block.end - block.start);
    if (block.isWritten)
      bytes = kept = bytes;
    copies.emplace_back(state.device->place(block, bytes, words));
  }
  state.device->call(symbol, words);
  for (auto [block, kept, copy] : llvm::zip_equal(blocks, before, copies)) {
    launch::writeChanges(block.start, kept, copy);
    state.device->release(copy.begin());
  }
  state.hasFaulted = false;
}

std::vector<std::vector<int64_t>> Call::getResultSizes() {
  std::optional<std::vector<int64_t>> open = frame.findResultSizes();
  if (!open) {
    launch::Frame whole = frame;
    whole.addOutput(open.emplace(entry.sizeSources.size() / 2).data(),
                    entry.sizeSources.size() / 2);
    simulate(entry.sizesSymbol, whole);
  }
  std::vector<std::vector<int64_t>> tensors = entry.getResultShapes(*open), all;
  size_t next = 0;
  for (char kind : entry.order)
    if (kind != 'd')
      all.push_back(kind == 't' ? tensors[next++] : std::vector<int64_t>());
  for (auto [number, sizes] : llvm::enumerate(tensors))
    if (llvm::any_of(sizes, [](int64_t size) { return size < 0; }))
      launch::Subject{entry, entry.countArguments() + number}.refuse(
          "these arguments give it the shape " + launch::spellTuple(sizes));
  return all;
}

void Call::run(ArrayRef<HostArray> results) {
  if (size_t wanted = entry.results + entry.values.size();
      results.size() != wanted)
    throw launch::Error("'" + entry.name + "' needs " + std::to_string(wanted) +
                        " arrays for its results, but got " +
                        std::to_string(results.size()) +
                        "; give one for each that no argument is donated to");
  size_t number = entry.countArguments();
  SmallVector<void *> places;
  for (auto [position, kind] : llvm::enumerate(entry.order)) {
    if (kind == 'd')
      continue;
    const HostArray &array = results.consume_front();
    if (kind == 't') {
      add(number++, array);
      continue;
    }
    const Parameter &type = entry.values[places.size()];
    std::string problem = type.isMemRef || entry.valuesSymbol.empty()
                              ? "only tensors and scalars can be taken, and "
                                "only if all results are such"
                          : array.isReadOnly ? "got a const array"
                                             : findMismatch(type, array);
    if (!problem.empty())
      throw launch::Error("result " + std::to_string(position) + " of '" +
                          entry.name + "' is " + type.spelling + ", but " +
                          problem);
    places.push_back(const_cast<void *>(array.data));
  }
  frame.checkOverlaps();
  std::vector<uint64_t> values(places.size());
  for (uint64_t &value : values)
    frame.addOutput(&value, /*count=*/std::nullopt);
  simulate(values.empty() ? entry.symbol : entry.valuesSymbol, frame);
  for (auto [place, value, type] :
       llvm::zip_equal(places, values, entry.values))
    std::memcpy(place, &value, type.getElementBytes());
}

Simulation::Simulation() : state(std::make_unique<SimulationState>()) {}
Simulation::Simulation(Simulation &&) noexcept = default;
Simulation &Simulation::operator=(Simulation &&) noexcept = default;
Simulation::~Simulation() = default;

FailureOr<Simulation> Simulation::compile(ModuleOp module,
                                          const ProgramOptions &options,
                                          const SimulatorOptions &simulator) {
  Simulation simulation;
  SimulationState &state = *simulation.state;
  std::optional<Program> program =
      compileForSimulator(module, options, state.context);
  if (!program)
    return failure();
  if (llvm::Error error = attempt([&] {
        state.signatures = launch::readSignatures(program->signatures);
        state.device = sim::createSimulator(std::move(program->host),
                                            program->signatures, simulator);
      }))
    return emitError(module.getLoc(), toString(std::move(error)));
  return simulation;
}

llvm::Error Simulation::call(StringRef function, ArrayRef<HostArray> arguments,
                             ArrayRef<HostArray> results) {
  return attempt([&] { Call(*state, function, {}, arguments).run(results); });
}

llvm::Expected<std::vector<std::vector<int64_t>>>
Simulation::getResultSizes(StringRef function, ArrayRef<HostArray> arguments) {
  std::vector<std::vector<int64_t>> sizes;
  if (llvm::Error error = attempt([&] {
        sizes = Call(*state, function, {}, arguments).getResultSizes();
      }))
    return error;
  return sizes;
}

llvm::Error Simulation::launch(StringRef kernel, std::array<int64_t, 3> grid,
                               std::array<int64_t, 3> block,
                               ArrayRef<HostArray> arguments) {
  return attempt([&] {
    Call(*state, kernel, llvm::to_vector(llvm::concat<int64_t>(grid, block)),
         arguments)
        .run({});
  });
}
