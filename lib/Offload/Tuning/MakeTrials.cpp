//===- MakeTrials.cpp - The pass lane-make-trials -------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Offload/Emit/HostBuilder.h"
#include "Offload/HostCode.h"
#include "Offload/Schedules/Request.h"
#include "Offload/Schedules/Schedule.h"
#include "Offload/Tuning/Sites.h"
#include "Offload/Tuning/Trial.h"
#include "Offload/Tuning/Tuning.h"
#include "mlir/Support/DebugStringHelper.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/JSON.h"

#include <cmath>
#include <deque>
#include <set>

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::offload;
namespace json = llvm::json;

namespace {
/// The fusions that do the same work, as those of a model's layers do.
struct Subject {
  Trial trial;
  SmallVector<DictionaryAttr> candidates;
  SmallVector<FusionOp> fusions;
  /// By the line of each op that is to carry the schedule: its fusion.
  std::map<int32_t, FusionOp> sites;
  /// Whether the schedule must say that it is for merged siblings.
  bool hasSiblings = false;
};

class TrialMaker {
public:
  TrialMaker(ModuleOp source, const TrialOptions &options, const Target &target)
      : source(source), options(options), target(target), sites(source) {}

  LogicalResult run();

private:
  LogicalResult findSubjects(func::FuncOp entry);
  void chooseSites();
  LogicalResult probe(function_ref<void(Subject &, FusionOp)> onApart);
  bool isServed(func::FuncOp trial);
  SmallVector<DictionaryAttr> listCandidates(const Trial &trial);
  json::Object addTrials(const Subject &subject);

  ModuleOp source;
  const TrialOptions &options;
  const Target &target;
  Sites sites;
  /// The program with its fusions on memrefs, which then gets the trials.
  OwningOpRef<ModuleOp> fused;
  std::deque<Subject> subjects;
  SmallVector<func::FuncOp> trials;
};
} // namespace

static LogicalResult fuseAndBufferize(ModuleOp module) {
  return success(
      succeeded(prepareTensors(module, {})) && succeeded(formFusions(module)) &&
      succeeded(mergeSiblings(module)) && succeeded(assignBuffers(module)));
}

static void leaveAlone(FusionOp op, StringRef reason) {
  emitRemark(op.getLoc()) << "this kernel is not tuned, as " << reason;
}

LogicalResult TrialMaker::findSubjects(func::FuncOp entry) {
  Call call;
  if (failed(call.bind(entry, options.arguments)))
    return failure();
  Sizes sizes(entry);
  llvm::StringMap<Subject *> known;
  for (auto op : collectHostOps<FusionOp>(entry)) {
    if (sites.choose(op.getLines()) == 0 || findSchedule(op).isFallback())
      continue;
    Trial trial(op, sizes, call);
    if (trial.isEmpty) {
      leaveAlone(op, "the shapes of the arguments give it no work");
      continue;
    }
    Subject *&subject = known[trial.getKey()];
    if (!subject) {
      subject = &subjects.emplace_back(Subject{std::move(trial)});
      subject->candidates = listCandidates(subject->trial);
    }
    if (!subject->candidates.empty())
      subject->fusions.push_back(op);
  }
  return success();
}

void TrialMaker::chooseSites() {
  DenseMap<int32_t, SmallVector<FusionOp>> users;
  fused->walk([&](FusionOp op) {
    for (int32_t line : op.getLines())
      users[line].push_back(op);
  });
  for (Subject &subject : subjects) {
    DenseSet<Operation *> members(llvm::from_range, subject.fusions);
    auto isOwn = [&](int32_t line) {
      return llvm::all_of(users[line],
                          [&](FusionOp op) { return members.contains(op); });
    };
    for (FusionOp op : subject.fusions)
      if (int32_t site =
              sites.choose(llvm::filter_to_vector(op.getLines(), isOwn)))
        subject.sites[site] = op;
      else
        leaveAlone(op, "its ops are also in kernels that do other work");
  }
}

/// `fields`, as the subject's ops must spell them.
static DictionaryAttr spell(const Subject &subject, DictionaryAttr fields) {
  Builder b(fields.getContext());
  NamedAttrList all(fields);
  if (subject.hasSiblings)
    all.set(kSiblingsField, b.getI64IntegerAttr(1));
  return all.getDictionary(b.getContext());
}

/// An op with a schedule is fused less readily. This gives each site one, and
/// finds the fusions that then come apart.
LogicalResult
TrialMaker::probe(function_ref<void(Subject &, FusionOp)> onApart) {
  OwningOpRef<ModuleOp> clone = source.clone();
  Sites marked(*clone);
  auto empty = DictionaryAttr::get(source.getContext());
  for (Subject &subject : subjects)
    for (auto [site, op] : subject.sites)
      for (int32_t line : op.getLines())
        (void)marked.set(line, line == site ? spell(subject, empty) : nullptr);
  {
    // The program has had its remarks.
    ScopedDiagnosticHandler quiet(source.getContext(), [](Diagnostic &said) {
      return success(said.getSeverity() != DiagnosticSeverity::Error);
    });
    if (failed(fuseAndBufferize(*clone)))
      return failure();
  }
  DenseSet<Attribute> whole;
  clone->walk([&](FusionOp op) {
    if (op.getRequest())
      whole.insert(op.getLinesAttr());
  });
  for (Subject &subject : subjects)
    for (auto [site, op] : llvm::to_vector(subject.sites))
      if (!whole.contains(op.getLinesAttr()))
        onApart(subject, op);
  return success();
}

bool TrialMaker::isServed(func::FuncOp trial) {
  OwningOpRef<ModuleOp> module = ModuleOp::create(trial.getLoc());
  module->push_back(trial.clone());
  ScopedDiagnosticHandler silence(trial.getContext(), [](Diagnostic &) {});
  return succeeded(chooseSchedules(*module, options.offload)) &&
         succeeded(emitKernels(*module));
}

/// The list is that for the sizes of the call. Its first entries are much
/// alike, so the later ones are taken ever more sparsely.
SmallVector<DictionaryAttr> TrialMaker::listCandidates(const Trial &trial) {
  constexpr double kReach = 8;
  OwningOpRef<func::FuncOp> fixed = trial.specialize();
  FusionOp op = findFusion(*fixed);
  Sizes sizes(*fixed);
  HostBuilder b(op, target, options.offload.allowsTf32, sizes);
  Fusion fusion = b.describe(op.getPart());
  SmallVector<DictionaryAttr> all = findSchedule(op).list(b, fusion);
  double most = options.candidates,
         reach = std::min(double(all.size()), kReach * most);
  SmallVector<DictionaryAttr> taken;
  for (size_t next = 0;
       next < all.size() && taken.size() < options.candidates;) {
    taken.push_back(all[next]);
    next = std::max(next + 1,
                    size_t(std::pow(reach, double(taken.size()) / most)) - 1);
  }
  return taken;
}

json::Object TrialMaker::addTrials(const Subject &subject) {
  func::FuncOp function = subject.trial.function.get();
  SmallVector<Attribute> candidates = {nullptr};
  for (DictionaryAttr fields : subject.candidates)
    candidates.push_back(spell(subject, fields));
  json::Array own, arguments;
  for (Attribute schedule : candidates) {
    OwningOpRef<func::FuncOp> trial = function.clone();
    if (schedule)
      findFusion(*trial).setRequestAttr(schedule);
    // Open sizes rule out some schedules.
    if (schedule && !subject.trial.numbers.empty() && !isServed(*trial))
      continue;
    trial->setName(("lanewise_trial_" + Twine(trials.size())).str());
    own.push_back(
        json::Object{{"name", trial->getName().str()},
                     {"schedule", schedule ? debugString(schedule) : ""}});
    trials.push_back(trial.release());
  }
  for (auto [number, type] : llvm::enumerate(function.getArgumentTypes()))
    if (auto flat = dyn_cast<MemRefType>(type))
      arguments.push_back(
          json::Object{{"count", flat.getNumElements()},
                       {"element", debugString(flat.getElementType())}});
    else
      arguments.push_back(subject.trial.numbers.lookup(number));
  std::set<int32_t> lines;
  for (auto [site, op] : subject.sites)
    for (int32_t line : op.getLines())
      if (sites.contains(line))
        lines.insert(line);
  return json::Object{
      {"kind", findFusion(function).getKind().str()},
      {"count", subject.fusions.size()},
      {"sites", json::Array(llvm::make_first_range(subject.sites))},
      {"lines", json::Array(lines)},
      {"arguments", std::move(arguments)},
      {"trials", std::move(own)}};
}

LogicalResult TrialMaker::run() {
  fused = source.clone();
  if (failed(fuseAndBufferize(*fused)))
    return failure();
  auto entry = fused->lookupSymbol<func::FuncOp>(options.entry);
  if (!entry || entry.isExternal())
    return emitError(source.getLoc())
           << "there is no function '" << options.entry << "' to tune";
  if (failed(findSubjects(entry)))
    return failure();
  chooseSites();
  auto giveUp = [](Subject &subject, FusionOp op) {
    leaveAlone(op, "a lane.schedule would keep its ops apart");
    for (int32_t line : op.getLines())
      subject.sites.erase(line);
  };
  if (failed(probe([](Subject &own, FusionOp) { own.hasSiblings = true; })) ||
      failed(probe(giveUp)))
    return failure();
  json::Array listing;
  for (const Subject &subject : subjects)
    if (!subject.sites.empty())
      listing.push_back(addTrials(subject));
  // The rest stays only for what a formula may call, and is otherwise dead.
  for (auto symbol : fused->getOps<SymbolOpInterface>())
    symbol.setPrivate();
  for (func::FuncOp trial : trials)
    fused->push_back(trial);
  source.getBodyRegion().takeBody(fused->getBodyRegion());
  if (llvm::Error error =
          llvm::writeToOutput(options.listing, [&](raw_ostream &os) {
            os << llvm::formatv("{0:1}\n", json::Value(std::move(listing)));
            return llvm::Error::success();
          }))
    return emitError(source.getLoc(), toString(std::move(error)));
  return success();
}

LogicalResult offload::makeTrials(ModuleOp module,
                                  const TrialOptions &options) {
  llvm::Expected<std::optional<Target>> found =
      lookupTarget(module, options.offload.request);
  if (!found)
    return emitError(module.getLoc(), toString(found.takeError()));
  if (const std::optional<Target> &target = *found)
    return TrialMaker(module, options, *target).run();
  return emitError(module.getLoc(), "no target; give the option target=sm90");
}
