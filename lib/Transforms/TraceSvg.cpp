//===- TraceSvg.cpp - Pictures of plans -----------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Transforms/Trace.h"

#include "mlir/IR/BuiltinAttributes.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/JSON.h"

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::plan;
using llvm::formatv;

namespace {
constexpr unsigned kMargin = 16, kCell = 20, kGap = 46, kLine = 20;
constexpr unsigned kMinWidth = 720;

class Picture {
public:
  void addTrace(const Trace &trace);
  void print(raw_ostream &out) const;

private:
  static unsigned getCentre(unsigned lane) {
    return kMargin + lane * kCell + kCell / 2;
  }
  static std::string getColour(int source);
  void addText(StringRef style, StringRef text);
  void addRow(const LaneMap &contents, const LaneMap &wanted);
  void addStep(const Step &step, Register result, ArrayRef<LaneMap> registers,
               const LaneMap &wanted);

  std::string body;
  unsigned width = kMinWidth, y = kMargin;
};
} // namespace

/// The four lanes of a bank share a hue.
std::string Picture::getColour(int source) {
  constexpr const char *colours[] = {"#9ecae1", "#fdd0a2", "#a1d99b",
                                     "#dadaeb", "#fcbba1", "#c7eae5",
                                     "#f6e8a6", "#f1b6da"};
  return source < 0 ? "#f0f0f0" : colours[source / 4 % std::size(colours)];
}

void Picture::addText(StringRef style, StringRef text) {
  llvm::raw_string_ostream os(body);
  os << formatv("<text class='{0}' x='{1}' y='{2}'>", style, kMargin, y + 13);
  std::string printable =
      llvm::json::isUTF8(text) ? text.str() : llvm::json::fixUTF8(text);
  llvm::erase_if(printable, [](unsigned char c) { return c < ' '; });
  llvm::printHTMLEscaped(printable, os);
  os << "</text>\n";
  y += kLine;
}

/// Each lane shows the lane whose value it holds, or `f` for its fill.
void Picture::addRow(const LaneMap &contents, const LaneMap &wanted) {
  for (unsigned lane = 0; lane < contents.size(); ++lane) {
    int held = wanted[lane] == kDead ? kDead : contents[lane];
    body += formatv("<rect x='{0}' y='{1}' width='{2}' height='{2}' rx='3' "
                    "fill='{3}'/>",
                    kMargin + lane * kCell + 1, y, kCell - 2, getColour(held));
    if (held >= 0 || held == kFill)
      body += formatv("<text class='lane' x='{0}' y='{1}'>{2}</text>",
                      getCentre(lane), y + 13,
                      held == kFill ? "f" : std::to_string(held));
    body += '\n';
  }
  width = std::max(width, 2 * kMargin + contents.size() * kCell);
  y += kCell;
}

void Picture::addStep(const Step &step, Register result,
                      ArrayRef<LaneMap> registers, const LaneMap &wanted) {
  for (unsigned lane = 0; lane < wanted.size(); ++lane) {
    int from = step.control ? step.sources[lane] : int(lane);
    if (contains(step.lanes, lane) && from >= 0 && wanted[lane] != kDead)
      body += formatv("<path d='M{0} {1}L{2} {3}'/>\n", getCentre(from), y,
                      getCentre(lane), y + kGap - 3);
  }
  y += kGap;
  addRow(registers[result], wanted);
}

static std::string getName(Register number) {
  if (number >= kFirstResult)
    return formatv("step {0}", number - kFirstResult + 1);
  return number == kInput ? "the input" : "the fill";
}

void Picture::addTrace(const Trace &trace) {
  std::string place;
  if (auto file = trace.location->findInstanceOf<FileLineColLoc>())
    place = formatv("line {0}: ", file.getLine());
  addText(
      "title",
      formatv(
          "{0}{1} on {2}: cost {3} issue slots, against {4} by plain gather",
          place, trace.title, trace.target.str(), trace.cost, trace.gatherCost)
          .str());
  if (trace.moves.empty())
    addText("step", trace.str());
  for (const auto &[plan, request] : trace.moves) {
    SmallVector<LaneMap, 6> registers = replay(plan, request);
    LaneMap everyLane(request.map.size(), kAny);
    for (auto [number, step] : llvm::enumerate(plan.steps)) {
      Register result = kFirstResult + number;
      std::string text = step.str();
      if (plan.steps.size() > 1)
        text = formatv("{0}: {1}, of {2}", getName(result), text,
                       getName(step.source));
      if (step.readsOld())
        text += "; other lanes keep " + getName(step.old);
      addText("step", text);
      addRow(registers[step.source], everyLane);
      addStep(step, result, registers,
              result == plan.result ? request.map : everyLane);
      y += kLine / 2;
    }
  }
  y += kLine / 2;
}

void Picture::print(raw_ostream &out) const {
  out << formatv("<svg xmlns='http://www.w3.org/2000/svg' width='{0}' "
                 "height='{1}' viewBox='0 0 {0} {1}'>\n",
                 width, y)
      << "<style>text{font:12px monospace;fill:#222}"
         ".title{font:bold 13px sans-serif}"
         ".lane{font:10px sans-serif;text-anchor:middle}"
         "path{stroke:#555;stroke-width:.8;marker-end:url(#tip)}</style>\n"
         "<marker id='tip' viewBox='0 0 6 6' refX='5' refY='3' markerWidth='6' "
         "markerHeight='6' orient='auto'><polygon points='0,0 6,3 0,6' "
         "fill='#555'/></marker>\n"
         "<rect width='100%' height='100%' fill='white'/>\n"
      << body << "</svg>\n";
}

void lane::drawSvg(ArrayRef<Trace> traces, raw_ostream &os) {
  Picture picture;
  for (const Trace &trace : traces)
    picture.addTrace(trace);
  picture.print(os);
}
