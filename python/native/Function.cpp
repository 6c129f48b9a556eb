//===- Function.cpp - A function that Python can call ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Function.h"

#include "Framework.h"

#include <algorithm>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

using namespace mlir::lane;
using namespace mlir::lane::python;
using launch::Frame;
using launch::Parameter;
using launch::spellTuple;

namespace {
struct Argument {
  size_t number;
  Array array;
  Framework framework;
};
} // namespace

struct Function::Call {
  Frame frame;
  /// The results follow the caller's own arrays.
  std::vector<Argument> arrays;
  /// The first array on a GPU, or else the first. Results are of its kind.
  nb::handle model = Py_None;
  Framework framework;
  bool isOnGpu = false;
  std::optional<int> device;
  std::optional<uintptr_t> stream;
};

static bool isPassable(const Parameter &type) {
  return !type.element.empty() && type.bits != 0 && type.bits <= 64;
}

void Function::checkForm(size_t count) const {
  size_t wanted = signature.countArguments();
  if (count != wanted)
    throw nb::type_error(
        ("'" + signature.name + "' takes " + std::to_string(wanted) +
         (wanted == 1 ? " argument (" : " arguments (") +
         signature.spellArguments() + "), but got " + std::to_string(count) +
         (signature.results ? "; its results are returned" : ""))
            .c_str());
  for (size_t number = 0; number < signature.parameters.size(); ++number)
    if (!isPassable(signature.parameters[number]))
      refuseType(
          {signature, number},
          "Python cannot pass that; use scalars of up to 64 bits, or tensors "
          "or strided memrefs of them");
  for (const Parameter &value : signature.values)
    if (!isPassable(value) || value.isMemRef)
      throw nb::type_error(
          ("'" + signature.name + "' returns " + value.spelling +
           ", which Python cannot take; return tensors and scalars, or write "
           "to a memref argument")
              .c_str());
}

void Function::addLaunchSizes(Call &call, const nb::kwargs &options) const {
  for (auto [key, value] : options)
    if (auto name = nb::cast<std::string>(key);
        !signature.isKernel || (name != "grid" && name != "block"))
      throw nb::type_error(
          ("'" + signature.name + "' has no option '" + name +
           "'; give arguments by position, and grid and block only to a kernel")
              .c_str());
  if (!signature.isKernel)
    return;
  for (const std::string name : {"grid", "block"}) {
    bool isBlock = name == "block";
    std::vector<int64_t> sizes = isBlock ? signature.block : decltype(sizes)();
    nb::object given = options.get(name.c_str(), nb::none());
    if (int64_t size = 0; nb::try_cast(given, size))
      sizes = {size};
    else if (!given.is_none() && !nb::try_cast(given, sizes))
      sizes.clear();
    if (sizes.empty() || sizes.size() > 3 ||
        *std::min_element(sizes.begin(), sizes.end()) < isBlock)
      throw nb::value_error(
          nb::str("the kernel '{0}' got {1}={2!r}; give one to three sizes, "
                  "such as {1}=(64, 2)")
              .format(signature.name, name, given)
              .c_str());
    sizes.resize(3, 1);
    if (isBlock && !signature.block.empty() && sizes != signature.block)
      throw nb::value_error(("the kernel '" + signature.name +
                             "' got block=" + spellTuple(sizes) + "; give " +
                             spellTuple(signature.block) + ", or leave it out")
                                .c_str());
    call.frame.words.insert(call.frame.words.end(), sizes.begin(), sizes.end());
  }
}

static Argument exportArray(const Subject &subject, nb::handle value) {
  Framework framework = Framework::find(value.type());
  if (!framework.fields)
    refuseType(subject,
               "got " + std::string(nb::inst_name(value).c_str()) +
                   "; give an array of NumPy, PyTorch, CuPy or JAX, or "
                   "another with __dlpack__");
  try {
    Array array(framework[Framework::Export](value));
    array.isReadOnly |= framework[Framework::IsImmutable].is(Py_True);
    return {subject.number, std::move(array), framework};
  } catch (const nb::python_error &error) {
    if (!error.matches(PyExc_Exception))
      throw;
    subject.refuse(
        "this " + std::string(nb::inst_name(value).c_str()) +
        " cannot lend its memory: " + nb::str(error.value()).c_str());
  }
}

void Function::addArguments(Call &call, const nb::args &arguments) const {
  for (size_t number = 0; number < arguments.size(); ++number) {
    Subject subject = {signature, number};
    nb::handle value = arguments[number];
    if (!subject.getParameter().isMemRef) {
      call.frame.words.push_back(toWord(subject, value));
      continue;
    }
    Argument &own = call.arrays.emplace_back(exportArray(subject, value));
    addArray(call.frame, subject, value, own.array);
  }
}

/// Whether `own` is where a call on the device of `leader` can use it.
static void checkPlace(const Subject &subject, const Array &own,
                       const Argument &leader) {
  const Parameter &type = subject.getParameter();
  if (!own.isOnGpu() && !own.isOnHost())
    subject.refuse("got an array on " + own.describePlace() +
                   "; give one on the CPU, or on an NVIDIA or AMD GPU");
  if (!leader.array.isOnGpu())
    return;
  if (own.isOnGpu() && type.isUsedByHost && !own.isOn<device::cuda_managed>())
    subject.refuse("got an array on " + own.describePlace() +
                   ", and host code uses its elements; give " +
                   (type.isUsedByKernels
                        ? "managed memory, or use them in kernels only"
                        : "an array on the CPU"));
  if (own.isOnGpu()
          ? own.ordinal != leader.array.ordinal ||
                own.isOn<device::rocm>() != leader.array.isOn<device::rocm>()
          : type.isUsedByKernels)
    subject.refuse("got an array on " + own.describePlace() + "; give one on " +
                   leader.array.describePlace() + ", where argument " +
                   std::to_string(leader.number) + " is");
}

void Function::choosePlace(Call &call, const nb::args &arguments) {
  if (call.arrays.empty()) {
    call.isOnGpu =
        signature.results == 0 && nb::cast<bool>(program.attr("prefers_gpu"));
    if (signature.results != 0)
      call.framework =
          Framework::find(nb::module_::import_("numpy").attr("ndarray"));
  } else {
    auto onGpu =
        std::find_if(call.arrays.begin(), call.arrays.end(),
                     [](const Argument &own) { return own.array.isOnGpu(); });
    call.isOnGpu = onGpu != call.arrays.end();
    const Argument &leader = call.isOnGpu ? *onGpu : call.arrays.front();
    call.model = arguments[leader.number];
    call.framework = leader.framework;
    for (const Argument &own : call.arrays)
      checkPlace({signature, own.number}, own.array, leader);
    if (call.isOnGpu)
      call.device = leader.array.ordinal;
  }
  if (call.isOnGpu && !library)
    library = nb::cast<const Library *>(program.attr("library"));
  if (!call.device)
    return;

  // Arrays of several frameworks, or of one that shows no stream, have none in
  // common. Then the call waits for them, and is waited for.
  bool hasStream = !call.framework[Framework::Stream].is_none();
  for (const Argument &own : call.arrays) {
    hasStream &= own.framework.fields.is(call.framework.fields) &&
                 own.array.isOnGpu() &&
                 !signature.parameters[own.number].isUsedByHost;
    if (own.array.isOnGpu() &&
        own.array.isOn<device::rocm>() != library->isForAmd())
      Subject{signature, own.number}.refuse(
          "got an array on " + own.array.describePlace() +
          ", and the code is for " + (library->isForAmd() ? "AMD" : "NVIDIA") +
          "; compile it for the GPU that holds the array");
  }
  if (hasStream)
    call.stream =
        nb::cast<uintptr_t>(call.framework[Framework::Stream](*call.device));
  else
    for (const Argument &own : call.arrays)
      if (own.array.isOnGpu())
        own.framework[Framework::Wait](arguments[own.number]);
}

void Function::run(const Call &call, const std::string &symbol,
                   const Frame &frame) {
  if (!call.isOnGpu) {
    nb::list blocks;
    for (const launch::Block &own : frame.listBlocks())
      blocks.append(
          nb::make_tuple(own.start, own.end, own.isWritten, own.pointers));
    program.attr("simulate")(symbol, frame.words, blocks);
    return;
  }
  Library::Entry &entry = entries[symbol];
  if (!entry)
    entry = library->find(symbol);
  Workspaces workspaces(call.framework, call.model, call.device.value_or(0),
                        call.stream.has_value());
  bool borrows = call.device && call.framework.canAllocate(*call.device);
  try {
    nb::gil_scoped_release unlocked;
    library->call(entry, frame.words.data(), call.device, call.stream,
                  borrows ? &workspaces : nullptr);
  } catch (const Error &) {
    if (!workspaces.failure)
      throw;
  }
  if (workspaces.failure)
    std::rethrow_exception(workspaces.failure);
}

std::vector<int64_t> Function::findResultSizes(const Call &call) {
  if (std::optional<std::vector<int64_t>> shown = call.frame.findResultSizes())
    return std::move(*shown);
  std::vector<int64_t> sizes(signature.sizeSources.size() / 2);
  Frame frame = call.frame;
  frame.addOutput(sizes.data(), sizes.size());
  run(call, signature.sizesSymbol, frame);
  return sizes;
}

nb::object Function::makeResult(const Call &call, const Subject &subject,
                                const std::vector<int64_t> &sizes) const {
  const Parameter &type = subject.getParameter();
  if (std::any_of(sizes.begin(), sizes.end(),
                  [](int64_t size) { return size < 0; }))
    subject.refuse("these arguments give it the shape " + spellTuple(sizes));
  auto makeEmpty = [&](const std::vector<int64_t> &shape) {
    return call.framework[Framework::Empty](call.model, shape, getDType(type));
  };
  if (type.isDense)
    return makeEmpty(sizes);
  launch::View view = {0, sizes, launch::chooseStrides(type, sizes)};
  if (view.isEmpty() || view.strides == launch::getDenseStrides(sizes))
    return makeEmpty(sizes);
  auto [lowest, highest] = view.measure();
  nb::handle restride = call.framework[Framework::Restride];
  nb::object result = restride.is_none()
                          ? nb::none()
                          : restride(makeEmpty({highest - lowest + 1}), sizes,
                                     view.strides, -lowest);
  if (result.is_none())
    refuseType(subject, "a " + std::string(nb::inst_name(call.model).c_str()) +
                            " cannot have the strides " +
                            spellTuple(view.strides) +
                            "; give the result another layout, or none");
  return result;
}

nb::list Function::addResults(Call &call) {
  nb::list results;
  size_t number = signature.countArguments();
  for (const std::vector<int64_t> &sizes :
       signature.getResultShapes(findResultSizes(call))) {
    Subject subject = {signature, number++};
    nb::object result = makeResult(call, subject, sizes);
    if (call.device && !call.stream)
      call.framework[Framework::Wait](result);
    Array &array = call.arrays.emplace_back(exportArray(subject, result)).array;
    array.isReadOnly = false;
    addArray(call.frame, subject, result, array);
    results.append(result);
  }
  return results;
}

nb::object Function::call(const nb::args &arguments,
                          const nb::kwargs &options) {
  checkForm(arguments.size());
  Call call = {Frame(signature)};
  call.arrays.reserve(signature.parameters.size());
  addLaunchSizes(call, options);
  addArguments(call, arguments);
  call.frame.checkOverlaps();
  choosePlace(call, arguments);
  nb::list tensors = addResults(call), results;
  std::vector<uint64_t> values(signature.values.size());
  for (uint64_t &value : values)
    call.frame.addOutput(&value, /*count=*/std::nullopt);
  for (const Argument &own : call.arrays)
    if (nb::handle mark = own.framework[Framework::MarkWritten];
        own.number < arguments.size() &&
        signature.parameters[own.number].isWritten && !mark.is_none())
      mark(arguments[own.number]);
  run(call, values.empty() ? signature.symbol : signature.valuesSymbol,
      call.frame);

  size_t value = 0, tensor = 0;
  for (char kind : signature.order) {
    if (kind == 't')
      results.append(tensors[tensor++]);
    else if (kind == 'd')
      results.append(arguments[signature.findDonor(results.size())]);
    else
      results.append(toNumber(signature.values[value], values[value])), ++value;
  }
  if (results.size() > 1)
    return nb::tuple(results);
  return results.size() == 1 ? nb::object(results[0]) : nb::none();
}
