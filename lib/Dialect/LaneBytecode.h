//===- LaneBytecode.h - The version of the dialect's format -----*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_LIB_DIALECT_LANEBYTECODE_H
#define LANEWISE_LIB_DIALECT_LANEBYTECODE_H

#include "mlir/Bytecode/BytecodeImplementation.h"

namespace mlir::lane {

/// A change to how any op, type or attribute is saved raises this, and brings
/// a new folder of samples in test/Format. One that does more than add also
/// brings an `upgradeFromVersion`.
constexpr uint64_t kFormatVersion = 3;

struct FormatVersion : DialectVersion {
  explicit FormatVersion(uint64_t number) : number(number) {}

  /// That of the file that `reader` reads.
  static uint64_t of(DialectBytecodeReader &reader) {
    std::optional<const DialectVersion *> found =
        reader.getDialectVersion("lane");
    return found ? static_cast<const FormatVersion *>(*found)->number : 1;
  }

  uint64_t number;
};

/// Stamps bytecode with `kFormatVersion`, and refuses a later one.
struct LaneBytecodeInterface : BytecodeDialectInterface {
  explicit LaneBytecodeInterface(Dialect *dialect)
      : BytecodeDialectInterface(dialect) {}

  void writeVersion(DialectBytecodeWriter &writer) const override {
    writer.writeVarInt(kFormatVersion);
  }

  std::unique_ptr<DialectVersion>
  readVersion(DialectBytecodeReader &reader) const override {
    uint64_t version = 0;
    if (failed(reader.readVarInt(version)))
      return nullptr;
    if (version <= kFormatVersion)
      return std::make_unique<FormatVersion>(version);
    reader.emitError()
        << "this file has format version " << version
        << " of the lane dialect, but this Lanewise reads up to version "
        << kFormatVersion << "; use a newer Lanewise";
    return nullptr;
  }
};

} // namespace mlir::lane

#endif // LANEWISE_LIB_DIALECT_LANEBYTECODE_H
