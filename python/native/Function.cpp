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
using launch::Parameter;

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
      Subject{signature, number}.refuseType(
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
    subject.refuseType("got " + std::string(nb::inst_name(value).c_str()) +
                       "; give an array of NumPy, PyTorch, CuPy or JAX, or "
                       "another with __dlpack__");
  try {
    Array array(framework[Framework::Export](value));
    array.isReadOnly |= framework[Framework::IsImmutable].is(Py_True);
    return {subject.number, std::move(array), framework};
  } catch (const nb::python_error &error) {
    if (!error.matches(PyExc_Exception))
      throw;
    subject.refuseValue(
        "this " + std::string(nb::inst_name(value).c_str()) +
        " cannot lend its memory: " + nb::str(error.value()).c_str());
  }
}

void Function::addArguments(Call &call, const nb::args &arguments) const {
  for (size_t number = 0; number < arguments.size(); ++number) {
    Subject subject = {signature, number};
    nb::handle value = arguments[number];
    if (!subject.getParameter().isMemRef) {
      call.frame.addScalar(subject, value);
      continue;
    }
    Argument &own = call.arrays.emplace_back(exportArray(subject, value));
    call.frame.addArray(subject, own.array);
  }
}

/// Whether `own` is where a call on the device of `leader` can use it.
static void checkPlace(const Subject &subject, const Array &own,
                       const Argument &leader) {
  const Parameter &type = subject.getParameter();
  if (!own.isOnGpu() && !own.isOnHost())
    subject.refuseValue("got an array on " + own.describePlace() +
                        "; give one on the CPU, or on an NVIDIA or AMD GPU");
  if (!leader.array.isOnGpu())
    return;
  if (own.isOnGpu() && type.isUsedByHost && own.place != Place::CudaManaged)
    subject.refuseValue("got an array on " + own.describePlace() +
                        ", and host code uses its elements; give " +
                        (type.isUsedByKernels
                             ? "managed memory, or use them in kernels only"
                             : "an array on the CPU"));
  if (own.isOnGpu() ? own.ordinal != leader.array.ordinal ||
                          (own.place == Place::Rocm) !=
                              (leader.array.place == Place::Rocm)
                    : type.isUsedByKernels)
    subject.refuseValue("got an array on " + own.describePlace() +
                        "; give one on " + leader.array.describePlace() +
                        ", where argument " + std::to_string(leader.number) +
                        " is");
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
        (own.array.place == Place::Rocm) != library->isForAmd())
      Subject{signature, own.number}.refuseValue(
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
    nb::list buffers;
    for (const Buffer &own : frame.buffers)
      buffers.append(
          nb::make_tuple(own.start, own.end, own.word, own.isWritten));
    program.attr("simulate")(symbol, frame.words, buffers);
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

std::vector<uint64_t> Function::findResultSizes(const Call &call) {
  const std::vector<int64_t> &sources = signature.sizeSources;
  size_t count = sources.size() / 2;
  std::vector<uint64_t> sizes;
  for (size_t next = 0; next < count; ++next)
    for (const Argument &own : call.arrays)
      if (int64_t(own.number) == sources[2 * next])
        sizes.push_back(own.array.sizes[sources[2 * next + 1]]);
  if (sizes.size() == count)
    return sizes;
  sizes.resize(count);
  Frame frame = call.frame;
  frame.addOutput(sizes.data(), count);
  run(call, signature.sizesSymbol, frame);
  return sizes;
}

nb::list Function::addResults(Call &call) {
  nb::list results;
  std::vector<uint64_t> open = findResultSizes(call);
  auto next = open.begin();
  for (size_t number = signature.countArguments();
       number < signature.parameters.size(); ++number) {
    Subject subject = {signature, number};
    std::vector<int64_t> sizes = subject.getParameter().sizes;
    for (int64_t &size : sizes)
      if (size == launch::kDynamic && next != open.end())
        size = int64_t(*next++);
    if (std::any_of(sizes.begin(), sizes.end(),
                    [](int64_t size) { return size < 0; }))
      subject.refuseValue("these arguments give it the shape " +
                          spellTuple(sizes));
    nb::object result = call.framework[Framework::Empty](
        call.model, sizes, getDType(subject.getParameter()));
    if (call.device && !call.stream)
      call.framework[Framework::Wait](result);
    Array &array = call.arrays.emplace_back(exportArray(subject, result)).array;
    array.isReadOnly = false;
    call.frame.addArray(subject, array);
    results.append(result);
  }
  return results;
}

nb::object Function::call(const nb::args &arguments,
                          const nb::kwargs &options) {
  checkForm(arguments.size());
  Call call;
  call.arrays.reserve(signature.parameters.size());
  call.frame.buffers.reserve(signature.parameters.size());
  call.frame.words.reserve(8 * signature.parameters.size());
  addLaunchSizes(call, options);
  addArguments(call, arguments);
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
    else
      results.append(toNumber(signature.values[value], values[value])), ++value;
  }
  if (results.size() > 1)
    return nb::tuple(results);
  return results.size() == 1 ? nb::object(results[0]) : nb::none();
}
