//===- Npy.cpp - NumPy's file format --------------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Launch/Npy.h"

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <regex>
#include <sstream>
#include <unistd.h>

using namespace mlir::lane;
using namespace mlir::lane::launch;

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr size_t kMaxHeader = 4096, kAlignment = 64;

std::string DType::str() const {
  if (kind == 'b')
    return "bool";
  std::string name = kind == 'f' ? "float" : "int";
  return (kind == 'u' ? "u" : "") + name + std::to_string(8 * bytes);
}

int64_t launch::countBytes(const std::vector<int64_t> &shape,
                           unsigned elementBytes) {
  int64_t bytes = elementBytes;
  for (int64_t size : shape)
    if (__builtin_mul_overflow(bytes, size, &bytes) || bytes > kMaxArrayBytes)
      throw Error("the array is larger than the limit of 16 GiB");
  return bytes;
}

static std::string read(std::istream &file, size_t size,
                        const std::string &what) {
  std::string bytes;
  // In pieces, so that a header cannot ask for more memory than the file has.
  constexpr size_t kPiece = 1 << 24;
  while (bytes.size() < size) {
    size_t done = bytes.size();
    bytes.resize(std::min(size, done + kPiece));
    if (!file.read(&bytes[done], std::streamsize(bytes.size() - done)))
      throw Error("it is cut short: its " + what + " needs " +
                  std::to_string(size) + " bytes, but has " +
                  std::to_string(done + file.gcount()));
  }
  return bytes;
}

static std::string getField(const std::string &header, const std::string &name,
                            const std::string &pattern) {
  std::smatch match;
  if (!std::regex_search(header, match,
                         std::regex("['\"]" + name + "['\"] *: *" + pattern)))
    throw Error("its header has no plain '" + name +
                "'; save one array of numbers with numpy.save");
  return match[1];
}

Array launch::parseNpy(std::istream &file) {
  std::string start(kMagic.size() + 2, '\0');
  file.read(start.data(), std::streamsize(start.size()));
  if (start.compare(0, kMagic.size(), kMagic) != 0)
    throw Error("it is not a .npy file; save one array with numpy.save");
  int version = uint8_t(start[kMagic.size()]);
  if (version < 1 || version > 3)
    throw Error("it has version " + std::to_string(version) +
                "; 1 to 3 are known");
  uint32_t length = 0;
  std::string digits = read(file, version == 1 ? 2 : 4, "header");
  std::memcpy(&length, digits.data(), digits.size());
  if (length > kMaxHeader)
    throw Error("its header is longer than any plain array's");
  std::string header = read(file, length, "header");

  std::string descr = getField(header, "descr", "['\"]([^'\"]*)");
  if (!std::regex_match(descr, std::regex("[<>|=](b1|[iu][1248]|f[248])")))
    throw Error("its dtype '" + descr +
                "' is not supported; use bool, an integer, or float16, "
                "float32 or float64 (bf16 and fp8 travel as uint16 and uint8)");
  Array array = {{descr[1], unsigned(descr[2] - '0')}};
  array.isFortranOrder =
      getField(header, "fortran_order", "(True|False)") == "True";
  std::string shape =
      getField(header, "shape", R"(\(((?: *\d{1,18} *(?:,|(?=\))))*) *\))");
  std::replace(shape.begin(), shape.end(), ',', ' ');
  std::istringstream sizes(shape);
  for (int64_t size = 0; sizes >> size;)
    array.shape.push_back(size);
  array.data = read(file, countBytes(array.shape, array.type.bytes), "data");
  if (descr[0] == '>')
    for (auto at = array.data.begin(); at != array.data.end();
         at += array.type.bytes)
      std::reverse(at, at + array.type.bytes);
  return array;
}

Array launch::readNpy(const std::string &path) {
  std::ifstream file(path, std::ios::binary);
  try {
    if (!file)
      throw Error(std::strerror(errno));
    return parseNpy(file);
  } catch (const Error &error) {
    throw Error("cannot read " + path + ": " + error.what());
  }
}

void launch::writeNpy(const std::string &path, const Array &array) {
  std::string header = std::string("{'descr': '") +
                       (array.type.bytes == 1 ? '|' : '<') + array.type.kind +
                       std::to_string(array.type.bytes) +
                       "', 'fortran_order': False, 'shape': (";
  for (int64_t size : array.shape)
    header += std::to_string(size) + ", ";
  header += "), }";
  header.append(
      kAlignment - 1 - (kMagic.size() + 4 + header.size()) % kAlignment, ' ') +=
      '\n';

  namespace fs = std::filesystem;
  std::error_code problem;
  bool isDevice = fs::is_other(path, problem);
  std::string draft =
      isDevice ? path : path + ".tmp" + std::to_string(getpid());
  std::ofstream file(draft, std::ios::binary);
  file << kMagic << '\1' << '\0' << char(header.size())
       << char(header.size() >> 8) << header << array.data;
  file.close();
  if (file && (isDevice || std::rename(draft.c_str(), path.c_str()) == 0))
    return;
  std::string reason = std::strerror(errno);
  if (!isDevice)
    fs::remove(draft, problem);
  throw Error("cannot write " + path + ": " + reason);
}
