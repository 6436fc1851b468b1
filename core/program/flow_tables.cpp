// A flow as a .frl stores it, in both directions.
#include <utility>

#include "core/program/reader.hpp"
#include "core/program/writer.hpp"

namespace ferrule::core {
namespace {

Offset<frl::Block> add_block(Writer& writer, const Block& block) {
  const auto steps = Writer::add_each(block.steps, [&](const FlowStep& step) {
    const auto inputs = Writer::numbers_of(step.inputs);
    const auto outputs = Writer::numbers_of(step.outputs);
    return frl::CreateFlowStepDirect(writer.builder, static_cast<uint8_t>(step.kind), step.index, step.carried,
                                     step.debug_handle, &inputs, &outputs);
  });
  const auto inputs = Writer::numbers_of(block.inputs);
  const auto outputs = Writer::numbers_of(block.outputs);
  return frl::CreateBlockDirect(writer.builder, &inputs, &steps, &outputs);
}

Block read_block(Reader& reader, const frl::Block& stored) {
  Block block{reader.list_of<Slot>(stored.inputs()), {}, reader.list_of<Slot>(stored.outputs())};
  for (const frl::FlowStep* step : *stored.steps()) {
    block.steps.push_back({static_cast<FlowStep::Kind>(step->kind()), step->index(), step->carried(),
                           step->debug_handle(), reader.list_of<Slot>(step->inputs()),
                           reader.list_of<Slot>(step->outputs())});
  }
  return block;
}

}  // namespace

Offset<frl::Flow> add_flow(Writer& writer, const Flow& flow) {
  const auto border = add_generic_graph(writer, flow.border);
  writer.shared_origins = flow.border.origins.size();
  const auto stages = Writer::add_each(flow.stages, [&](const Stage& stage) {
    return frl::CreateStageDirect(writer.builder, add_generic_graph(writer, stage.graph), &stage.symbols);
  });
  const auto blocks = Writer::add_each(flow.blocks, [&](const Block& block) { return add_block(writer, block); });
  const auto measures = Writer::add_each(flow.measures, [](Measure measure) {
    return frl::Measure(static_cast<uint32_t>(measure.slot), measure.symbol, measure.dim);
  });
  const auto write_backs = Writer::add_each(flow.write_backs, [](WriteBack write) {
    return frl::InputWrite(write.input, static_cast<uint32_t>(write.slot));
  });
  return frl::CreateFlowDirect(writer.builder, border, &stages, &blocks, flow.slot_count, &measures, &write_backs);
}

Flow read_flow(Reader& reader, const frl::Flow& stored) {
  Flow flow;
  flow.border = read_generic_graph(reader, *stored.border());
  reader.shared_origins = flow.border.origins;
  for (const frl::Stage* stage : *stored.stages())
    flow.stages.push_back({read_generic_graph(reader, *stage->graph()), reader.list_of(stage->symbols())});
  for (const frl::Block* block : *stored.blocks()) flow.blocks.push_back(read_block(reader, *block));
  flow.slot_count = stored.slot_count();
  for (const frl::Measure measure : reader.list_of(stored.measures()))
    flow.measures.push_back({Slot{measure.slot()}, measure.symbol(), measure.dim()});
  for (const frl::InputWrite write : reader.list_of(stored.write_backs()))
    flow.write_backs.push_back({write.input(), Slot{write.value()}});
  in_context(kDamaged, [&] { complete(flow); });
  return flow;
}

}  // namespace ferrule::core
