#include "device/status_words.hpp"

#include <algorithm>

namespace kukri::device::cuda {

uint32_t* StatusWords::of_stream(Context context, Stream stream) {
  const ContextScope scope(context);
  CaptureStatus capture{};
  driver().capture_info(stream, &capture, nullptr, nullptr, nullptr, nullptr);
  if (capture != CaptureStatus::none) return of_graphs(context);
  // Only here, outside capture: asking a capturing stream for its ID spoils the capture.
  uint64_t id = 0;
  driver().stream_id(stream, &id);
  const std::scoped_lock lock(mutex_);
  return given(context, by_stream_id_[id]);
}

uint32_t* StatusWords::of_graphs(Context context) {
  const std::scoped_lock lock(mutex_);
  return given(context, of_graphs_);
}

uint32_t* StatusWords::given(Context context, uint32_t*& word) {
  if (word != nullptr) return word;
  if (unused_.empty()) {
    constexpr size_t page_words = 1024;
    const RelaxedScope scope(context);
    void* page = nullptr;
    driver().allocate_on_host(&page, page_words * sizeof(uint32_t), mapped_for_every_context);
    unused_ = {static_cast<uint32_t*>(page), page_words};
    std::ranges::fill(unused_, 0);
  }
  word = unused_.data();
  unused_ = unused_.subspan(1);
  return word;
}

}  // namespace kukri::device::cuda
