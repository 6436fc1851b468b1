// Lowers whole partitions to XNNPACK graphs, and runs them on the library.
#include <functional>

#include "delegate.hpp"
#include "executor.hpp"
#include "format/payload.hpp"
#include "library.hpp"
#include "visitors/visitors.hpp"
#include "weights.hpp"

namespace ferrule::xnnpack {
namespace {

plugin::Visitor visitor_of(const Row& row, bool is_recent) {
  return {.target = std::string(row.target),
          .dtypes = row.dtypes,
          .visit = plugin::Builders<Builder>(is_recent).visitor(row.visit),
          .quantized_dtypes = row.has_integer_nodes ? DTypeSet{DType::kInt8} : DTypeSet{}};
}

plugin::Backend create(plugin::Host host, const plugin::Options& options) {
  const std::string& library = options.at("library");
  if (library != "installed" && library != "executorch")
    throw Error("xnnpack.library must be installed or executorch, not '" + library + "'");
  const bool is_recent = kIsRecent || library == "executorch";
  const auto extract = [host](const plugin::Partition& partition, const plugin::Payload& payload) {
    Graph graph = read_payload(payload.bytes);
    resolve_keys(host, partition, graph);
    return write_payload(graph);
  };
  plugin::Backend backend{// Behind cpu and onednn, which are faster.
                          .priority = -250,
                          .payload_version = kPayloadVersion,
                          .begin_partition = plugin::Builders<Builder>(is_recent),
                          .extract = extract,
                          .load = [host, threads = std::make_shared<Threads>(host.thread_count())](
                                      const plugin::Partition& partition, const plugin::Payload& payload) {
                            return load(host, threads, partition, payload);
                          }};
  backend.delegate = {"XnnpackBackend", {{"library", "executorch"}}, std::bind_front(write_delegate, host)};
  for (const auto family : {elementwise_visitors, layer_visitors, movement_visitors}) {
    for (const Row& row : family()) {
      if (library_has(row.main_op, is_recent)) backend.visitors.push_back(visitor_of(row, is_recent));
    }
  }
  return backend;
}

}  // namespace
}  // namespace ferrule::xnnpack

FERRULE_PLUGIN("xnnpack", FERRULE_VERSION, ferrule::xnnpack::create,
               {{"library", "installed", "whose XNNPACK the payloads are for: installed, or executorch as in a .pte"}})
