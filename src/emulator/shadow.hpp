// Who last wrote each byte of a block's shared memory, and who has read it since.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "emulator/history.hpp"
#include "emulator/launch.hpp"

namespace kukri::emulator {

struct AccessKind {
  const char* name;
  bool writes;
  bool async_proxy;    ///< TMA and wgmma see ordinary writes only after a proxy fence.
  const char* remedy;  ///< What orders a later access after this one.
};

struct Access {
  const AccessKind* kind = nullptr;
  Site site = nullptr;
  Stamp stamp;
  int thread = 0;  ///< Counted through the cluster.
};

struct Hazard {
  enum class Kind : uint8_t { race, unfenced, uninitialised };

  Kind kind;
  int offset;
  Access earlier;  ///< Not for `uninitialised`.
};

class Shadow {
 public:
  explicit Shadow(int bytes) : cells_(ceil_div(bytes, cell_bytes)) {}

  /// Records an access by someone who knows `history`, unless it is a hazard.
  std::optional<Hazard> record(int offset, int bytes, const Access& access, const History& history);

 private:
  static constexpr int cell_bytes = 16;

  struct Entry {
    Access access;
    uint32_t bytes;  ///< A bit for each byte of the cell.
  };
  struct Cell {
    std::vector<Entry> writes;
    std::vector<Entry> reads;
  };

  std::optional<Hazard> read(int cell, uint32_t bytes, const Access& access, const History& history);
  std::optional<Hazard> write(int cell, uint32_t bytes, const Access& access, const History& history);
  static void drop_superseded(std::vector<Entry>& reads);

  std::vector<Cell> cells_;
};

}  // namespace kukri::emulator
