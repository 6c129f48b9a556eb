//===- Fields.cpp - Reads a lane.schedule ---------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Offload/Schedules/Fields.h"

#include "Offload/Offload.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::lane;

llvm::Error offload::readFields(Attribute given, ArrayRef<Field> fields) {
  std::string names = llvm::join(
      llvm::map_range(fields, [](const Field &field) { return field.name; }),
      ", ");
  auto dictionary = dyn_cast<DictionaryAttr>(given);
  if (!dictionary)
    return llvm::createStringError("it must be a dictionary; the fields are " +
                                   names);
  for (NamedAttribute entry : dictionary) {
    const Field *field = llvm::find_if(
        fields, [&](const Field &own) { return own.name == entry.getName(); });
    if (field == fields.end())
      return llvm::createStringError("it has '" + entry.getName().getValue() +
                                     "'; the fields are " + names);
    if (!field->value)
      continue;
    auto number = dyn_cast<IntegerAttr>(entry.getValue());
    if (!number || number.getValue().slt(field->least) ||
        number.getValue().sgt(field->most))
      return llvm::createStringError(llvm::formatv(
          "its {0} must be from {1} to {2}, but is {3}", field->name,
          field->least, field->most, entry.getValue()));
    *field->value = number.getValue().getSExtValue();
  }
  return llvm::Error::success();
}

DictionaryAttr
offload::spellFields(Builder &b,
                     ArrayRef<std::pair<StringRef, int64_t>> fields) {
  NamedAttrList list;
  for (auto [name, value] : fields)
    list.append(name, b.getI64IntegerAttr(value));
  return list.getDictionary(b.getContext());
}

LogicalResult offload::refuseSchedule(HostBuilder &b, llvm::Error reason) {
  return b.emitError() << "this " << kScheduleAttrName << " cannot serve on "
                       << b.target.getName() << ": "
                       << toString(std::move(reason));
}
