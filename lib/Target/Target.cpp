//===- Target.cpp - The chip table ----------------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Only this folder knows chips by name. Everything else asks for a feature.
//
//===----------------------------------------------------------------------===//

#include "lanewise/Target/Target.h"

#include "llvm/ADT/Bitset.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/Regex.h"
#include "llvm/TargetParser/TargetParser.h"

using namespace mlir::lane;
using llvm::StringRef;

constexpr const char *kFeatureSpellings[] = {
#define LANEWISE_FEATURE(ID, SPELLING) SPELLING,
#include "lanewise/Target/Features.def"
};
using FeatureSet = llvm::Bitset<std::size(kFeatureSpellings)>;

struct mlir::lane::detail::Chip {
  /// The chips that share this row, separated by spaces.
  const char *names;
  Family family;
  /// The default first; 0 where there is no second size.
  unsigned waveSizes[2];
  unsigned workgroupMemoryKiB;
  FeatureSet features;
  /// The PTX version.
  unsigned ptx = 0;
  /// The letters that may follow the number of an NVIDIA chip.
  llvm::StringLiteral suffixes = "";
  /// What a name such as `sm90` means.
  Suffix usualSuffix = Suffix::None;
  /// Features of LLVM's that an AMD chip needs set.
  const char *llvmFeatures = "";
  /// What tile code does without, to keep to a name with no suffix.
  FeatureSet onlyWithSuffix = {};
};

namespace {
using detail::Chip;
using F = Feature;

template <typename... Features>
constexpr FeatureSet setOf(Features... features) {
  return {unsigned(features)...};
}

constexpr FeatureSet kVolta = setOf(F::Ballot, F::Shfl, F::Match);
constexpr FeatureSet kTuring =
    kVolta | setOf(F::MovMatrix, F::LdMatrix, F::MmaSyncK8);
constexpr FeatureSet kAmpere =
    kTuring |
    setOf(F::Redux, F::MinMaxNaN, F::CpAsync, F::MmaSync, F::MmaSyncF64);
constexpr FeatureSet kAda = kAmpere | setOf(F::MmaSyncF8);
constexpr FeatureSet kSinceHopper =
    kAda | setOf(F::StMatrix, F::SetMaxNReg, F::Tma);
constexpr FeatureSet kBlackwell =
    kSinceHopper | setOf(F::Multicast, F::Tcgen05);
/// What a program never needs, and so does without when it names no suffix.
constexpr FeatureSet kOnlyWithSuffix =
    setOf(F::ReduxF32, F::SetMaxNReg, F::MmaSyncScaled);

constexpr FeatureSet kAnyAmd =
    setOf(F::Ballot, F::Dpp, F::ReadLane, F::DsSwizzle, F::DsBpermute);
constexpr FeatureSet kAnyGfx9 =
    kAnyAmd | setOf(F::DppWaitStates, F::DsBpermuteWave64);
constexpr FeatureSet kGfx9 = kAnyGfx9 | setOf(F::DppWave);
constexpr FeatureSet kCdna2 =
    kGfx9 | setOf(F::DppRowShare, F::Mfma, F::MfmaCdna2);
constexpr FeatureSet kCdna3 = kCdna2 | setOf(F::MfmaCdna3);
constexpr FeatureSet kRdna =
    kAnyAmd | setOf(F::DppRowShare, F::DppRowXmask, F::Dpp8, F::Permlane16);
constexpr FeatureSet kRdna3 = kRdna | setOf(F::Permlane64, F::Wmma);
constexpr FeatureSet kRdna4 =
    kRdna3 | setOf(F::Permlane16Var, F::DsBpermuteWave64);

// clang-format off
constexpr Chip kChips[] = {
  {"generic", Family::Common, {32, 64}, 48, setOf(F::PortableShuffle)},
  {"sm70 sm72", Family::NVIDIA, {32}, 96, kVolta, 78},
  {"sm75", Family::NVIDIA, {32}, 64, kTuring, 78},
  {"sm80 sm87", Family::NVIDIA, {32}, 163, kAmpere, 78},
  {"sm86", Family::NVIDIA, {32}, 99, kAmpere, 78},
  {"sm88", Family::NVIDIA, {32}, 99, kAmpere, 90},
  {"sm89", Family::NVIDIA, {32}, 99, kAda, 84},
  {"sm90", Family::Hopper, {32}, 227, kSinceHopper | setOf(F::Multicast, F::Wgmma), 80, "a", Suffix::Chip},
  {"sm100", Family::Blackwell, {32}, 227, kBlackwell | setOf(F::ReduxF32, F::Tcgen05I8), 86, "fa", Suffix::Chip},
  {"sm101", Family::Blackwell, {32}, 227, kBlackwell | setOf(F::Tcgen05I8), 86, "fa", Suffix::Chip},
  {"sm103", Family::Blackwell, {32}, 227, kBlackwell | setOf(F::ReduxF32), 88, "fa", Suffix::Chip},
  {"sm107", Family::Blackwell, {32}, 227, kBlackwell, 90, "fa", Suffix::Chip},
  {"sm110", Family::Blackwell, {32}, 227, kBlackwell | setOf(F::Tcgen05I8), 90, "fa", Suffix::Chip},
  {"sm120", Family::NVIDIA, {32}, 99, kSinceHopper | setOf(F::MmaSyncScaled), 87, "fa", Suffix::Family, "", setOf(F::Tma)},
  {"sm121", Family::NVIDIA, {32}, 99, kSinceHopper | setOf(F::MmaSyncScaled), 88, "fa", Suffix::Family, "", setOf(F::Tma)},
  {"gfx900 gfx902 gfx904 gfx906 gfx909 gfx90c gfx9-generic", Family::AMD, {64}, 64, kGfx9},
  {"gfx908", Family::AMD, {64}, 64, kGfx9 | setOf(F::Mfma)},
  {"gfx90a", Family::AMD, {64}, 64, kCdna2},
  {"gfx9-4-generic", Family::AMD, {64}, 64, kCdna3},
  {"gfx942", Family::AMD, {64}, 64, kCdna3 | setOf(F::MfmaFnuz)},
  {"gfx950", Family::AMD, {64}, 160,
   kCdna3 | setOf(F::Permlane16Swap, F::Permlane32Swap, F::MfmaCdna4, F::LoadToLds, F::DsReadTr)},
  {"gfx1010 gfx1011 gfx1012 gfx1013 gfx10-1-generic gfx1030 gfx1031 gfx1032 "
   "gfx1033 gfx1034 gfx1035 gfx1036 gfx10-3-generic", Family::AMD, {32, 64}, 64, kRdna},
  {"gfx1100 gfx1101 gfx1102 gfx1103 gfx1150 gfx1151 gfx1152 gfx1153 "
   "gfx11-generic", Family::AMD, {32, 64}, 64, kRdna3 | setOf(F::WmmaRdna3)},
  {"gfx1200 gfx1201 gfx12-generic", Family::AMD, {32, 64}, 64, kRdna4 | setOf(F::WmmaRdna4)},
  {"gfx1250 gfx1251", Family::AMD, {32}, 320,
   kRdna4 | setOf(F::Permlane16Swap, F::PermlaneGroup, F::Tdm, F::WmmaWide, F::DsReadTr),
   // LLVM 22 loses the truth table of a v_bitop3_b16 that it folds DPP into.
   0, "", Suffix::None, ",-bitop3-insts"},
};

constexpr Chip kUnknownSm = {"", Family::NVIDIA, {32}, 99, kAmpere, 0, "fa"};
constexpr Chip kUnknownGfx9 = {"", Family::AMD, {64, 32}, 64, kAnyGfx9};
constexpr Chip kUnknownGfx = {"", Family::AMD, {32, 64}, 64, kAnyAmd};
// clang-format on

constexpr unsigned kOldestSm = 70, kOldestGfxMajor = 9;
/// A chip after this one that the table lacks has its features.
constexpr unsigned kAmpereSm = 80;

constexpr llvm::StringLiteral kSuffixSpellings[] = {"", "f", "a"};
/// The first version of PTX that has the suffix `f`.
constexpr unsigned kFamilyPtx = 88;

template <typename... Args>
llvm::Error makeError(const char *format, Args &&...args) {
  return llvm::createStringError(
      llvm::formatv(format, std::forward<Args>(args)...).str());
}
} // namespace

StringRef mlir::lane::stringify(Vendor vendor) {
  constexpr const char *names[] = {"generic", "nvidia", "amd"};
  return names[unsigned(vendor)];
}

StringRef mlir::lane::stringify(Family family) {
  constexpr const char *names[] = {"common", "nvidia", "hopper", "blackwell",
                                   "amd"};
  return names[unsigned(family)];
}

StringRef mlir::lane::stringify(DescriptorKind kind) {
  constexpr const char *names[] = {"none", "tma", "tdm"};
  return names[unsigned(kind)];
}

StringRef mlir::lane::stringify(Feature feature) {
  return kFeatureSpellings[unsigned(feature)];
}

llvm::ArrayRef<Vendor> mlir::lane::getAllVendors() {
  static constexpr Vendor all[] = {Vendor::Generic, Vendor::NVIDIA,
                                   Vendor::AMD};
  return all;
}

llvm::ArrayRef<Family> mlir::lane::getAllFamilies() {
  static constexpr Family all[] = {Family::Common, Family::NVIDIA,
                                   Family::Hopper, Family::Blackwell,
                                   Family::AMD};
  return all;
}

llvm::ArrayRef<DescriptorKind> mlir::lane::getAllDescriptorKinds() {
  static constexpr DescriptorKind all[] = {
      DescriptorKind::None, DescriptorKind::TMA, DescriptorKind::TDM};
  return all;
}

llvm::ArrayRef<Feature> mlir::lane::getAllFeatures() {
  static constexpr Feature all[] = {
#define LANEWISE_FEATURE(ID, SPELLING) Feature::ID,
#include "lanewise/Target/Features.def"
  };
  return all;
}

/// Lower case, and `sm_90a` as `sm90`. Sets `suffix` if the name states one, as
/// `sm_90` does and `sm90` does not.
static std::string canonicalize(StringRef name, std::optional<Suffix> &suffix) {
  std::string lower = name.lower();
  llvm::SmallVector<StringRef, 4> groups;
  if (!StringRef(lower).starts_with("sm") ||
      !llvm::Regex("^sm(_?)([0-9]{2,3})([af]?)$").match(lower, &groups))
    return lower;
  if (!groups[1].empty() || !groups[3].empty())
    suffix = Suffix(llvm::find(kSuffixSpellings, groups[3]) - kSuffixSpellings);
  return ("sm" + groups[2]).str();
}

/// The oldest chip that would do, if `name` is one from before it.
static const char *findSuccessor(StringRef name) {
  if (unsigned sm = 0; name.consume_front("sm"))
    return !name.getAsInteger(10, sm) && sm < kOldestSm ? "sm70" : nullptr;
  unsigned major = llvm::AMDGPU::getIsaVersion(name).Major;
  bool isChip = llvm::AMDGPU::parseArchAMDGCN(name) != llvm::AMDGPU::GK_NONE;
  return isChip && major < kOldestGfxMajor ? "gfx900" : nullptr;
}

static const Chip *findChip(StringRef name) {
  for (const Chip &chip : kChips)
    if (llvm::is_contained(llvm::split(chip.names, ' '), name))
      return &chip;
  unsigned sm = 0;
  if (name.starts_with("sm") && !name.drop_front(2).getAsInteger(10, sm))
    return sm > kAmpereSm && name.size() <= 5 ? &kUnknownSm : nullptr;
  if (llvm::Regex("^gfx(9[0-9][0-9a-f]|9(-[0-9])?-generic)$").match(name))
    return &kUnknownGfx9;
  if (llvm::Regex("^gfx([1-9][0-9]?[0-9][0-9a-f]|[1-9][0-9](-[0-9])?-generic)$")
          .match(name))
    return &kUnknownGfx;
  return nullptr;
}

static std::string findNearestName(StringRef name) {
  std::vector<Target> known = Target::getKnownTargets();
  auto closer = [&](const Target &a, const Target &b) {
    return name.edit_distance(a.getName()) < name.edit_distance(b.getName());
  };
  return llvm::min_element(known, closer)->getName().str();
}

Target::Target(const Chip &chip, StringRef name)
    : chip(&chip), name(name), waveSize(chip.waveSizes[0]),
      suffix(chip.usualSuffix) {}

llvm::Expected<Target> Target::parse(StringRef name, unsigned waveSize) {
  llvm::SmallVector<StringRef> parts;
  name.split(parts, ':');
  std::optional<Suffix> suffix;
  std::string canonical = canonicalize(parts.front(), suffix);
  if (const char *oldest = findSuccessor(canonical))
    return makeError("the chip '{0}' is too old; Lanewise compiles for {1} and "
                     "later",
                     name, oldest);
  const Chip *chip = findChip(canonical);
  if (!chip)
    return makeError("unknown target '{0}'; did you mean '{1}'?", name,
                     findNearestName(canonical));

  Target target(*chip, canonical);
  target.suffix = suffix.value_or(target.suffix);
  if (!chip->suffixes.contains(kSuffixSpellings[unsigned(target.suffix)]))
    return makeError("there is no target '{0}', as {1} has no such suffix; "
                     "use '{1}'",
                     name, canonical);
  for (StringRef flag : llvm::drop_begin(parts)) {
    if (target.getVendor() != Vendor::AMD ||
        !llvm::is_contained({"xnack+", "xnack-", "sramecc+", "sramecc-"}, flag))
      return makeError("unknown flag '{0}' in target '{1}'; AMD names take "
                       "xnack+, xnack-, sramecc+ and sramecc-",
                       flag, name);
    target.flags += ("," + flag.take_back() + flag.drop_back()).str();
  }
  if (waveSize == 0)
    return target;
  llvm::SmallVector<unsigned, 2> sizes = target.getWaveSizes();
  if (!llvm::is_contained(sizes, waveSize))
    return makeError("{0} has no wave size {1}; it has {2:$[ and ]}", canonical,
                     waveSize, llvm::make_range(sizes.begin(), sizes.end()));
  target.waveSize = waveSize;
  return target;
}

std::vector<Target> Target::getKnownTargets() {
  std::vector<Target> targets;
  for (const Chip &chip : kChips)
    for (StringRef name : llvm::split(chip.names, ' '))
      targets.push_back(Target(chip, name));
  return targets;
}

std::string Target::getSpelling() const {
  return getVendor() == Vendor::NVIDIA ? getLLVMProcessor() : name;
}

std::optional<Target> Target::withSuffix(Suffix least) const {
  for (unsigned next = unsigned(least); next < std::size(kSuffixSpellings);
       ++next) {
    if (!chip->suffixes.contains(kSuffixSpellings[next]))
      continue;
    Target target = *this;
    target.suffix = Suffix(next);
    return target;
  }
  return std::nullopt;
}

bool Target::isKnown() const { return *chip->names != '\0'; }

Vendor Target::getVendor() const {
  if (chip->family == Family::Common)
    return Vendor::Generic;
  return chip->family == Family::AMD ? Vendor::AMD : Vendor::NVIDIA;
}

Family Target::getFamily() const { return chip->family; }

DescriptorKind Target::getDescriptorKind() const {
  if (has(Feature::Tma))
    return DescriptorKind::TMA;
  return has(Feature::Tdm) ? DescriptorKind::TDM : DescriptorKind::None;
}

bool Target::has(Feature feature) const {
  return chip->features.test(unsigned(feature)) &&
         (suffix != Suffix::None ||
          !(kOnlyWithSuffix | chip->onlyWithSuffix).test(unsigned(feature)));
}

llvm::SmallVector<unsigned, 2> Target::getWaveSizes() const {
  return {chip->waveSizes, chip->waveSizes + (chip->waveSizes[1] ? 2 : 1)};
}

unsigned Target::getWorkgroupMemoryLimit() const {
  return chip->workgroupMemoryKiB * 1024;
}

std::string Target::getLLVMProcessor() const {
  if (getVendor() == Vendor::NVIDIA)
    return "sm_" + name.substr(2) + kSuffixSpellings[unsigned(suffix)].str();
  return getVendor() == Vendor::AMD ? name : "";
}

std::string Target::getLLVMFeatures() const {
  if (getVendor() == Vendor::AMD)
    return "+wavefrontsize" + std::to_string(waveSize) + flags +
           chip->llvmFeatures;
  unsigned ptx = std::max(chip->ptx, suffix == Suffix::Family ? kFamilyPtx : 0);
  return ptx ? "+ptx" + std::to_string(ptx) : "";
}

std::string Target::str() const {
  return llvm::formatv("{0} (wave {1})", name, waveSize);
}
