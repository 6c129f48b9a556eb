//===- Launch.cpp - Runs an entry point on command-line arguments ---------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Launch/Launch.h"

#include "Launch/Files.h"

#include <algorithm>
#include <iostream>
#include <regex>

using namespace mlir::lane;
using namespace mlir::lane::launch;

static std::vector<int64_t> parseSizes(const std::string &option,
                                       const std::string &text) {
  std::smatch match;
  if (text.size() > 32 ||
      !std::regex_match(
          text, match,
          std::regex(
              R"(([1-9]\d{0,9})(?:,([1-9]\d{0,9}))?(?:,([1-9]\d{0,9}))?)")))
    throw Error(option + " is '" + text +
                "'; write one to three positive sizes, such as 64,2");
  std::vector<int64_t> sizes;
  for (size_t number : {1, 2, 3})
    sizes.push_back(match[number].matched ? std::stoll(match[number]) : 1);
  return sizes;
}

static std::vector<uint64_t> getLaunchSizes(const Signature &entry,
                                            const Request &request) {
  if (!entry.isKernel) {
    if (!request.grid.empty() || !request.block.empty())
      throw Error("'" + entry.name +
                  "' is a host function, so it takes no --grid or --block");
    return {};
  }
  if (request.block.empty() && entry.block.empty())
    throw Error("the kernel '" + entry.name +
                "' needs --block, such as --block 64");
  std::vector<int64_t> grid =
      parseSizes("--grid", request.grid.empty() ? "1" : request.grid);
  std::vector<int64_t> block = request.block.empty()
                                   ? entry.block
                                   : parseSizes("--block", request.block);
  grid.insert(grid.end(), block.begin(), block.end());
  return {grid.begin(), grid.end()};
}

static std::pair<size_t, std::string> splitOutput(const std::string &text) {
  size_t equals = text.find('=');
  if (equals == 0 || equals > 6 || equals + 1 == text.size() ||
      text.find_first_not_of("0123456789") != equals)
    throw Error("--out is '" + text + "'; write N=FILE, such as 1=y.npy");
  return {std::stoul(text), text.substr(equals + 1)};
}

static std::pair<size_t, std::string>
parseOutput(const std::string &text, const std::vector<Parameter> &parameters) {
  auto [number, path] = splitOutput(text);
  if (number >= parameters.size() || !parameters[number].isMemRef)
    throw Error("--out names argument " + std::to_string(number) +
                ", which is not a memref; the " +
                std::to_string(parameters.size()) + " arguments count from 0");
  return {number, path};
}

void launch::checkOutputs(const Request &request, const std::string &program) {
  const std::vector<std::string> &arguments = request.arguments;
  std::vector<FileUse> outputs, inputs = {{program, "the program"}};
  for (size_t number = 0; number < arguments.size(); ++number)
    inputs.push_back(
        {arguments[number], "the file of argument " + std::to_string(number)});
  for (const std::string &text : request.outputs) {
    auto [number, path] = splitOutput(text);
    // Here `-` is a file like any other.
    outputs.push_back(
        {path == "-" ? "./-" : path, "--out " + std::to_string(number)});
    if (number >= arguments.size() || !isSameFile(path, arguments[number]))
      continue;
    for (size_t other = 1; other < inputs.size(); ++other)
      if (isSameFile(path, inputs[other].path))
        inputs[other].path.clear();
  }
  if (std::string problem = findOverwrite(outputs, inputs); !problem.empty())
    throw Error(problem);
}

/// The shape of each result, as an --arg would give it. `words` are those of
/// the arguments.
static std::vector<std::string> describeResults(Device &device,
                                                const Signature &entry,
                                                std::vector<uint64_t> words) {
  uint64_t open = entry.sizeSources.size() / 2;
  auto *sizes =
      reinterpret_cast<int64_t *>(device.allocate(open * sizeof(int64_t)));
  auto address = reinterpret_cast<uintptr_t>(sizes);
  words.insert(words.end(), {address, address, 0, open, 1});
  if (open != 0)
    device.call(entry.sizesSymbol, words);
  std::vector<std::string> texts;
  for (const std::vector<int64_t> &shape :
       entry.getResultShapes({sizes, sizes + open})) {
    const Parameter &result =
        entry.parameters[entry.countArguments() + texts.size()];
    std::string &text = texts.emplace_back();
    for (int64_t size : shape)
      text += std::to_string(size) + 'x';
    if (text.find('-') != std::string::npos)
      throw Error("these arguments give a result of '" + entry.name +
                  "' the shape " + text + result.element);
    text += result.element;
  }
  return texts;
}

void launch::run(Device &device, const Request &request) {
  std::vector<Signature> signatures = readSignatures(device.getSignatures());
  const Signature &entry = findEntry(signatures, request.entry, "--entry");
  std::vector<uint64_t> words = getLaunchSizes(entry, request);
  size_t given = entry.countArguments();
  if (request.arguments.size() != given)
    throw Error("'" + entry.name + "' takes " + std::to_string(given) +
                " arguments (" + entry.spellArguments() + "), but has " +
                std::to_string(request.arguments.size()) +
                "; give one --arg for each" +
                (entry.results ? ", and none for its results" : ""));
  std::vector<std::pair<size_t, std::string>> outputs;
  outputs.reserve(request.outputs.size());
  for (const std::string &text : request.outputs)
    outputs.push_back(parseOutput(text, entry.parameters));

  Allocator allocate = [&](size_t bytes) { return device.allocate(bytes); };
  std::vector<Argument> arguments;
  std::vector<std::string> texts = request.arguments;
  for (const Parameter &parameter : entry.parameters) {
    size_t number = arguments.size();
    if (number == given)
      for (const std::string &text : describeResults(device, entry, words))
        texts.push_back(text);
    try {
      arguments.emplace_back(texts[number], parameter, allocate);
    } catch (const Error &error) {
      throw Error("argument " + std::to_string(number) + " is " +
                  parameter.spelling + ", but " + error.what());
    }
    arguments.back().flatten(words);
  }
  // Scalar results are stored in memrefs of no dimensions.
  std::vector<Parameter> places = entry.values;
  std::vector<Argument> values;
  for (Parameter &place : places) {
    if (entry.valuesSymbol.empty())
      break;
    place.isMemRef = true;
    values.emplace_back(place.element, place, allocate).flatten(words);
  }
  device.call(values.empty() ? entry.symbol : entry.valuesSymbol, words);

  for (const auto &[number, path] : outputs)
    writeNpy(path, arguments[number].read());
  for (size_t number = 0; outputs.empty() && number < arguments.size();
       ++number) {
    if (!arguments[number].isMemRef())
      continue;
    std::cout << (number < given ? "argument " : "result ") << number << ": ";
    arguments[number].print(std::cout);
  }
  for (size_t number = 0; number < places.size(); ++number) {
    std::cout << "value " << number << ": ";
    if (values.empty())
      std::cout << places[number].spelling
                << ", which is shown only if all such results are scalars\n";
    else
      values[number].print(std::cout);
  }
}
