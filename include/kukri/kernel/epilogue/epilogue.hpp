// Takes a warp's finished sums through an epilogue's graph.
#pragma once

#include "kukri/kernel/epilogue/node.hpp"
#include "kukri/kernel/scheduler.hpp"

namespace kukri {

template <class Graph, class Mainloop>
class Epilogue {
 public:
  KUKRI_DEVICE Epilogue(const Arguments& arguments, const Team& team, unsigned char* shared)
      : site_{arguments, team, shared} {
    graph_.each_node([&](auto& node) { node.start(site_); });
  }

  KUKRI_DEVICE void begin(const Work& work) {
    site_.tile_m = work.tile_m;
    site_.tile_n = work.tile_n;
    site_.batch = work.batch;
    site_.row = work.first_row(Graph::shape.rows) + Mainloop::first_row(site_.team.warp);
    site_.column = work.first_column(Graph::shape.columns);
    graph_.each_node([&](auto& node) { node.begin(site_); });
  }

  KUKRI_DEVICE void finish(typename Mainloop::Sums& sums) {
    // A branch, so that the usual alpha costs nothing. At zero it ignores the product, even a NaN.
    if (const auto alpha = Graph::alpha(site_); alpha != 1) {
      KUKRI_UNROLL
      for (int i = 0; i < sums.size; ++i) sums[i] = alpha == 0 ? decltype(alpha){} : alpha * sums[i];
    }
    KUKRI_UNROLL
    for (int row_block = 0; row_block < row_blocks; ++row_block) {
      KUKRI_UNROLL
      for (int column = 0; column < columns; column += span) {
        const Position at{row_block, column};
        if constexpr (Graph::parts == 1) {
          graph_.visit(site_, at, values(sums, 0, at));
        } else {
          graph_.visit(site_, at, values(sums, 0, at), values(sums, 1, at));
        }
      }
    }
    graph_.each_node([&](auto& node) { node.end(site_); });
  }

  KUKRI_DEVICE void stop() {
    graph_.each_node([&](auto& node) { node.stop(site_); });
  }

 private:
  static constexpr int row_blocks = Graph::shape.row_blocks();
  static constexpr int columns = Graph::shape.columns;
  static constexpr int span = Graph::shape.span;

  KUKRI_DEVICE static auto values(const typename Mainloop::Sums& sums, int part, Position at) {
    const auto* first = Mainloop::patch(sums, part, at.row_block, at.column);
    Values<typename Mainloop::Sums::Element, span> result;
    KUKRI_UNROLL
    for (int i = 0; i < result.size; ++i) result[i] = first[i];
    return result;
  }

  Site site_;
  Graph graph_;
};

}  // namespace kukri
