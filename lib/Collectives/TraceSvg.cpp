//===- TraceSvg.cpp - Pictures of plans -----------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Collectives/Trace.h"

#include "mlir/IR/BuiltinAttributes.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/JSON.h"

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::plan;
using llvm::formatv;

namespace {
constexpr unsigned kMargin = 16, kCell = 20, kGap = 46, kLine = 20, kLetter = 8;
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
  void addBox(unsigned x, unsigned top, unsigned length, StringRef colour,
              StringRef label);
  void addLayout(const TileLayout &layout);
  void addPipeline(unsigned stages);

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
  width = std::max<unsigned>(width, 2 * kMargin + kLetter * text.size());
  y += kLine;
}

void Picture::addBox(unsigned x, unsigned top, unsigned length,
                     StringRef colour, StringRef label) {
  body += formatv("<rect x='{0}' y='{1}' width='{2}' height='{3}' rx='3' "
                  "fill='{4}'/>",
                  x + 1, top, length - 2, kCell - 2, colour);
  if (!label.empty())
    body += formatv("<text class='lane' x='{0}' y='{1}'>{2}</text>",
                    x + length / 2, top + 13, label);
  body += '\n';
  width = std::max(width, x + length + kMargin);
}

/// Each lane shows the lane whose value it holds, or `f` for its fill.
void Picture::addRow(const LaneMap &contents, const LaneMap &wanted) {
  for (unsigned lane = 0; lane < contents.size(); ++lane) {
    int held = wanted[lane] == kDead ? kDead : contents[lane];
    addBox(kMargin + lane * kCell, y, kCell, getColour(held),
           held == kFill ? "f"
           : held >= 0   ? std::to_string(held)
                         : "");
  }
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

void Picture::addLayout(const TileLayout &layout) {
  constexpr unsigned kMostRows = 24, kMostColumns = 16;
  unsigned rows = std::min(layout.getSize(0), kMostRows),
           columns = std::min(layout.getSize(1), kMostColumns);
  addText("step", formatv("The first {0} x {1} elements of the {2} x {3} "
                          "result. Each subgroup (warp) has a colour.",
                          rows, columns, layout.getSize(0), layout.getSize(1))
                      .str());
  addText("step", "On the left is the lane that holds each element, and on the "
                  "right its register.");
  for (unsigned row = 0; row < rows; ++row, y += kCell)
    for (unsigned column = 0; column < columns; ++column)
      for (auto [side, source] :
           llvm::enumerate(std::array{Source::Lane, Source::Register}))
        addBox(kMargin + (side * (columns + 2) + column) * kCell, y, kCell,
               getColour(4 * layout.find(Source::Subgroup, {row, column})),
               std::to_string(layout.find(source, {row, column})));
}

/// As if a load and a use each took one unit of time.
void Picture::addPipeline(unsigned stages) {
  constexpr unsigned kUnit = 72;
  addText("step", "Time runs to the right. A load may start once the last use "
                  "of its stage has ended.");
  for (unsigned stage = 0; stage < stages; ++stage)
    addBox(kMargin, y + stage * kCell, kUnit, "none",
           formatv("stage {0}", stage).str());
  SmallVector<unsigned> ends;
  for (unsigned step = 0; step < 2 * stages + 1; ++step) {
    unsigned load = step < stages ? 0 : ends[step - stages],
             use = std::max(load + 1, ends.empty() ? 0 : ends.back()),
             top = y + step % stages * kCell;
    ends.push_back(use + 1);
    addBox(kMargin + (load + 1) * kUnit, top, (use - load) * kUnit,
           getColour(0), formatv("load {0}", step).str());
    addBox(kMargin + (use + 1) * kUnit, top, kUnit, getColour(4),
           formatv("multiply {0}", step).str());
  }
  y += stages * kCell;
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
      formatv("{0}{1} on {2}", place, trace.title, trace.target.str()).str());
  addText("step", StringRef(trace.str()).split(": ").second);
  if (trace.layout)
    addLayout(*trace.layout);
  if (trace.stages != 0)
    addPipeline(trace.stages);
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
