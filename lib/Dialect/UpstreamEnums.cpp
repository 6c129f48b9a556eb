//===- UpstreamEnums.cpp - To and from gpu and nvgpu enums ----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "lanewise/Dialect/UpstreamEnums.h"

#include "mlir/IR/Builders.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::lane;

namespace {
template <typename Lane, typename Upstream>
struct Twins {
  static Attribute up(Attribute attr) {
    auto own = dyn_cast<Lane>(attr);
    return own ? Upstream::get(attr.getContext(), toUpstream(own.getValue()))
               : Attribute();
  }
  static Attribute down(Attribute attr) {
    auto twin = dyn_cast<Upstream>(attr);
    return twin ? Lane::get(attr.getContext(), fromUpstream(twin.getValue()))
                : Attribute();
  }
};

template <typename... Pairs>
struct TwinList {
  static Attribute up(Attribute attr) {
    Attribute result;
    (void)((result = Pairs::up(attr)) || ...);
    return result;
  }
  static Attribute down(Attribute attr) {
    Attribute result;
    (void)((result = Pairs::down(attr)) || ...);
    return result;
  }
};

/// The enums that upstream has an attribute class for.
using AttributeTwins = TwinList<
    Twins<AddressSpaceAttr, gpu::AddressSpaceAttr>,
    Twins<AllReduceOperationAttr, gpu::AllReduceOperationAttr>,
    Twins<DimensionAttr, gpu::DimensionAttr>,
    Twins<Prune2To4SpMatFlagAttr, gpu::Prune2To4SpMatFlagAttr>,
    Twins<ShuffleModeAttr, gpu::ShuffleModeAttr>,
    Twins<SpGEMMWorkEstimationOrComputeKindAttr,
          gpu::SpGEMMWorkEstimationOrComputeKindAttr>,
    Twins<TransposeModeAttr, gpu::TransposeModeAttr>,
    Twins<MMAElementwiseOpAttr, gpu::MMAElementwiseOpAttr>,
    Twins<TensorMapInterleaveKindAttr, nvgpu::TensorMapInterleaveKindAttr>,
    Twins<TensorMapL2PromoKindAttr, nvgpu::TensorMapL2PromoKindAttr>,
    Twins<TensorMapOOBKindAttr, nvgpu::TensorMapOOBKindAttr>,
    Twins<TensorMapSwizzleKindAttr, nvgpu::TensorMapSwizzleKindAttr>>;
} // namespace

Attribute mlir::lane::toUpstream(Attribute attr) {
  return llvm::TypeSwitch<Attribute, Attribute>(attr)
      .Case<CompilationTargetAttr, MappingIdAttr, ProcessorAttr>([](auto own) {
        auto value = llvm::to_underlying(own.getValue());
        Builder builder(own.getContext());
        return builder.getIntegerAttr(builder.getIntegerType(8 * sizeof(value)),
                                      value);
      })
      .Default(AttributeTwins::up);
}

Attribute mlir::lane::fromUpstream(Attribute attr) {
  return AttributeTwins::down(attr);
}
