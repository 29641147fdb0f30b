#include "emulator/shadow.hpp"

#include <bit>
#include <unordered_map>

namespace kukri::emulator {

std::optional<Hazard> Shadow::record(int offset, int bytes, const Access& access, const History& history) {
  for (const int end = offset + bytes; offset < end;) {
    const int cell = offset / cell_bytes;
    const int count = std::min(end, (cell + 1) * cell_bytes) - offset;
    const uint32_t mask = ((1U << count) - 1) << offset % cell_bytes;
    auto hazard =
        access.kind->writes ? write(cell, mask, access, history) : read(cell, mask, access, history);
    if (hazard) {
      hazard->offset += cell * cell_bytes;
      return hazard;
    }
    offset += count;
  }
  return std::nullopt;
}

std::optional<Hazard> Shadow::read(int cell, uint32_t bytes, const Access& access, const History& history) {
  auto& [writes, reads] = cells_[cell];
  uint32_t unwritten = bytes;
  for (const auto& [earlier, written] : writes) {
    if ((written & bytes) == 0) continue;
    const int first = std::countr_zero(written & bytes);
    if (!history.ordered.covers(earlier.stamp)) return Hazard{Hazard::Kind::race, first, earlier};
    if (access.kind->async_proxy && !earlier.kind->async_proxy && !history.fenced.covers(earlier.stamp)) {
      return Hazard{Hazard::Kind::unfenced, first, earlier};
    }
    unwritten &= ~written;
  }
  if (unwritten != 0) return Hazard{Hazard::Kind::uninitialised, std::countr_zero(unwritten), {}};

  if (!reads.empty() && reads.back().access.stamp == access.stamp) {
    reads.back().bytes |= bytes;
  } else {
    if (reads.size() >= 1024 && reads.size() == reads.capacity()) drop_superseded(reads);
    reads.push_back({access, bytes});
  }
  return std::nullopt;
}

std::optional<Hazard> Shadow::write(int cell, uint32_t bytes, const Access& access, const History& history) {
  auto& [writes, reads] = cells_[cell];
  for (std::vector<Entry>* entries : {&reads, &writes}) {
    for (Entry& entry : *entries) {
      if ((entry.bytes & bytes) != 0 && !history.ordered.covers(entry.access.stamp)) {
        return Hazard{Hazard::Kind::race, std::countr_zero(entry.bytes & bytes), entry.access};
      }
      entry.bytes &= ~bytes;
    }
    std::erase_if(*entries, [](const Entry& entry) { return entry.bytes == 0; });
  }
  writes.push_back({access, bytes});
  return std::nullopt;
}

// Memory that is read again and again, and never rewritten, would otherwise collect reads without end.
// Whoever is ordered after an actor's later read is ordered after its earlier ones too.
void Shadow::drop_superseded(std::vector<Entry>& reads) {
  std::unordered_map<int, uint32_t> read_later;
  for (auto entry = reads.rbegin(); entry != reads.rend(); ++entry) {
    uint32_t& later = read_later[entry->access.stamp.actor];
    entry->bytes &= ~later;
    later |= entry->bytes;
  }
  std::erase_if(reads, [](const Entry& entry) { return entry.bytes == 0; });
  reads.reserve(2 * reads.size());
}

}  // namespace kukri::emulator
