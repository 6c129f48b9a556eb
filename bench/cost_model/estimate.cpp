//===- estimate.cpp - Asks the products' cost model, with other constants -===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Reads a request in JSON, as model.py writes it. For each product in it, and
// each schedule that the model lists, it prints the time under each of the
// request's sets of constants.
//
//===----------------------------------------------------------------------===//

#include "Offload/Schedules/Product/Model.h"
#include "Target/Rates.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/JSON.h"
#include "llvm/Support/MemoryBuffer.h"

#include <map>
#include <set>

using namespace mlir;
using namespace mlir::lane;
using namespace mlir::lane::offload;
namespace json = llvm::json;

namespace {
/// Of dense matrices of bf16. The first has the sum along its rows.
struct Product {
  int64_t rows = 0, columns = 0, depth = 0, count = 0;
  bool isKMajor = true;
  /// Empty for all.
  std::vector<std::string> schedules;
};

struct Request {
  std::string target;
  std::vector<Product> products;
  std::vector<std::map<std::string, double>> fits;
};

bool fromJSON(const json::Value &value, Product &product, json::Path path) {
  json::ObjectMapper fields(value, path);
  return fields && fields.map("rows", product.rows) &&
         fields.map("columns", product.columns) &&
         fields.map("depth", product.depth) &&
         fields.map("count", product.count) &&
         fields.map("is_k_major", product.isKMajor) &&
         fields.map("schedules", product.schedules);
}

bool fromJSON(const json::Value &value, Request &request, json::Path path) {
  json::ObjectMapper fields(value, path);
  return fields && fields.map("target", request.target) &&
         fields.map("products", request.products) &&
         fields.map("fits", request.fits);
}
} // namespace

constexpr unsigned kBytes = 2;

static ProductFit readFit(const std::map<std::string, double> &values) {
  ProductFit fit;
#define CONSTANT(name, value)                                                  \
  if (auto given = values.find(#name); given != values.end())                  \
    fit.name = given->second;
#include "Offload/Schedules/Product/Fit.def"
  return fit;
}

static ProductFacts getFacts(const Target &target, const Product &product) {
  plan::Engine engine = plan::findEngine(target, plan::Element::BF16);
  ProductFacts facts = {target, engine, kBytes};
  facts.products = product.count;
  facts.sides[0] = {kBytes, false, true};
  facts.sides[1] = {kBytes * facts.products, false, product.isKMajor};
  facts.resultBytes = kBytes;
  facts.depth = product.depth;
  return facts;
}

static ProductShape<double>
getShape(const Target &target, const Product &product, const ProductFit &fit) {
  ProductShape<double> shape = {1, double(product.rows),
                                double(product.columns), double(product.depth),
                                1};
  for (auto [power, usable] : llvm::enumerate(shape.usable))
    usable =
        double(getUsualClusters(getRates(target).multiprocessors, 1ULL << power)
               << power);
  double line = product.isKMajor ? shape.depth : shape.columns;
  shape.slowness = {rateAlignment(shape.depth * kBytes, fit),
                    rateAlignment(line * kBytes, fit)};
  return shape;
}

/// As a `lane.schedule`. The saved timings have these names.
static std::string spell(const ProductSchedule &own, unsigned parts) {
  return llvm::formatv("{{tile = [{0}, {1}, {2}], swap = {3}, stages = {4}, "
                       "row_peers = {5}, column_peers = {6}, split = {7}}",
                       own.rows, own.columns, own.depth, int(own.swaps),
                       own.stages, own.peers[0], own.peers[1], parts);
}

static json::Object estimate(const Target &target, const Product &product,
                             ArrayRef<ProductFit> fits) {
  std::set<std::string> wanted(product.schedules.begin(),
                               product.schedules.end());
  ProductFacts facts = getFacts(target, product);
  ProductShape<double> shape = getShape(target, product, {});
  json::Object times;
  for (const ProductSchedule &schedule : listSchedules(facts, shape)) {
    auto parts = unsigned(countParts(facts, schedule, shape));
    // No `lane.schedule` asks for a split into one part.
    if (schedule.splits && parts == 1)
      continue;
    std::string name = spell(schedule, schedule.splits ? parts : 1);
    if (wanted.empty() || wanted.count(name))
      times[name] =
          json::Array(llvm::map_range(fits, [&](const ProductFit &fit) {
            return estimateTime(facts, schedule, getShape(target, product, fit),
                                fit);
          }));
  }
  return times;
}

int main() {
  llvm::ExitOnError check("error: ");
  auto input = check(llvm::errorOrToExpected(llvm::MemoryBuffer::getSTDIN()));
  Request request = check(json::parse<Request>(input->getBuffer()));
  Target target = check(Target::parse(request.target));
  auto fits = llvm::map_to_vector<0>(request.fits, readFit);
  json::Array answers;
  for (const Product &product : request.products)
    answers.push_back(estimate(target, product, fits));
  llvm::outs() << json::Value(std::move(answers));
}
