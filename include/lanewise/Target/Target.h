//===- Target.h - The chips that Lanewise compiles for ----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef LANEWISE_TARGET_TARGET_H
#define LANEWISE_TARGET_TARGET_H

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/SmallVector.h"
#include "llvm/ADT/StringRef.h"
#include "llvm/Support/Error.h"

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace mlir::lane {

enum class Vendor : uint8_t { Generic, NVIDIA, AMD };
enum class Family : uint8_t { Common, NVIDIA, Hopper, Blackwell, AMD };

/// How a chip describes a tensor to its copy engine.
enum class DescriptorKind : uint8_t { None, TMA, TDM };

/// The letter after the number in the name of an NVIDIA target. Each allows
/// more instructions than the one before, in code that runs on fewer chips.
enum class Suffix : uint8_t {
  /// `sm_100`, whose PTX runs on every later chip. Other vendors have only
  /// this.
  None,
  /// `sm_100f`, for the later chips of the same family.
  Family,
  /// `sm_100a`, for this chip alone.
  Chip
};

/// Something that a chip can do. Features never follow from version order.
enum class Feature : uint8_t {
#define LANEWISE_FEATURE(ID, SPELLING) ID,
#include "lanewise/Target/Features.def"
};

llvm::StringRef stringify(Vendor vendor);
llvm::StringRef stringify(Family family);
llvm::StringRef stringify(DescriptorKind kind);
llvm::StringRef stringify(Feature feature);

llvm::ArrayRef<Vendor> getAllVendors();
llvm::ArrayRef<Family> getAllFamilies();
llvm::ArrayRef<DescriptorKind> getAllDescriptorKinds();
llvm::ArrayRef<Feature> getAllFeatures();

namespace detail {
struct Chip;
} // namespace detail

/// A chip and the wave size that code for it runs with.
class Target {
public:
  /// Reads a name such as `gfx942:xnack-`, `sm_90a` or `generic`. A `waveSize`
  /// of 0 takes the chip's default. `sm_90` is plain, as in NVIDIA's tools;
  /// `sm90` takes the suffix that the chip's matrix instructions need.
  static llvm::Expected<Target> parse(llvm::StringRef name,
                                      unsigned waveSize = 0);

  /// Every chip of the table, at its default wave size.
  static std::vector<Target> getKnownTargets();

  /// The canonical name: `sm90`, `gfx942`.
  llvm::StringRef getName() const { return name; }

  /// A name from which `parse` gives this chip with this suffix.
  std::string getSpelling() const;

  Suffix getSuffix() const { return suffix; }

  /// This target with the first of its chip's suffixes that allows all that
  /// `least` does. Nothing if the chip has none.
  std::optional<Target> withSuffix(Suffix least) const;

  /// False for a well-formed name that the table lacks. Such a target has only
  /// the features that all chips of its vendor share.
  bool isKnown() const;

  Vendor getVendor() const;
  Family getFamily() const;
  DescriptorKind getDescriptorKind() const;

  /// Without a suffix, a chip lacks `ReduxF32` and `SetMaxNReg`. It keeps the
  /// features of tile programs, whose lowering reports the suffix they need.
  bool has(Feature feature) const;

  unsigned getWaveSize() const { return waveSize; }

  /// The wave sizes that the chip has, the default first.
  llvm::SmallVector<unsigned, 2> getWaveSizes() const;

  /// Bytes of workgroup memory that one workgroup may use.
  unsigned getWorkgroupMemoryLimit() const;

  /// LLVM's processor name, such as `sm_90a`. Empty for `generic`.
  std::string getLLVMProcessor() const;

  /// LLVM's feature string: the wave size and the name's own flags on AMD, the
  /// PTX version on NVIDIA.
  std::string getLLVMFeatures() const;

  /// `gfx1100 (wave 64)`, for messages.
  std::string str() const;

  /// Compares the chip and the wave size.
  bool operator==(const Target &other) const {
    return name == other.name && waveSize == other.waveSize;
  }
  bool operator!=(const Target &other) const { return !(*this == other); }

private:
  Target(const detail::Chip &chip, llvm::StringRef name);

  const detail::Chip *chip;
  std::string name;
  /// The `:xnack-` flags of an AMD name, as LLVM features.
  std::string flags;
  unsigned waveSize;
  Suffix suffix;
};

} // namespace mlir::lane

#endif // LANEWISE_TARGET_TARGET_H
