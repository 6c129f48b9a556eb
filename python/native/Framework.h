//===- Framework.h - What a call needs of an array framework ----*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_PYTHON_NATIVE_FRAMEWORK_H
#define LANEWISE_PYTHON_NATIVE_FRAMEWORK_H

#include "Array.h"
#include "Library.h"

#include <exception>

namespace mlir::lane::python {

/// The fields of a `lanewise._frameworks.Framework`, in their order.
struct Framework {
  enum Field : uint8_t {
    Export,
    Empty,
    Stream,
    Wait,
    IsImmutable,
    MarkWritten,
    Allocate,
    CanAllocate,
    Restride
  };
  /// Null fields stand for what is no array.
  static Framework find(nb::handle type);

  nb::handle operator[](Field field) const {
    return PyTuple_GetItem(fields.ptr(), field);
  }
  /// Whether a call on `device` can now take its workspaces from here.
  bool canAllocate(int device) const;

  nb::handle fields;
};

/// The memory that one call borrows from a framework. It goes back with this
/// object at the latest, which needs Python's lock then.
class Workspaces final : public Allocator {
public:
  /// `model` is an array of the call. Unless the call is on the framework's
  /// stream, the framework cannot tell when the call is done with the memory.
  Workspaces(Framework framework, nb::handle model, int device, bool isOnStream)
      : framework(framework), model(model), device(device),
        isOnStream(isOnStream) {}

  void *allocate(size_t bytes) noexcept override;
  void release(void *memory) noexcept override;

  /// What the framework has raised, such as for lack of memory.
  std::exception_ptr failure;

private:
  struct Block {
    nb::object owner;
    void *address;
    size_t bytes;
    bool isTaken;
  };

  Framework framework;
  nb::handle model;
  int device;
  bool isOnStream;
  std::vector<Block> blocks;
};

} // namespace mlir::lane::python

#endif // LANEWISE_PYTHON_NATIVE_FRAMEWORK_H
