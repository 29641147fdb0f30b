// A card at its power limit moves the same kernel's time by over 10% from one second to the next. So each
// candidate is a graph of a few milliseconds, and the graphs are replayed in shuffled order with no pause.
#include "device/graph_timer.hpp"

#include <algorithm>
#include <memory>
#include <numeric>
#include <random>

#include "device/driver.hpp"

namespace kukri::device::cuda {
namespace {

constexpr double graph_seconds = 3e-3;
constexpr double budget_seconds = 3;
constexpr double most_repeats = 500;
constexpr double fewest_rounds = 5;
constexpr double most_rounds = 41;

template <class Handle>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Result (*)(Handle)>;

Owned<Stream> new_stream() {
  Stream stream = nullptr;
  driver().create_stream(&stream, non_blocking_stream);
  return {stream, driver().destroy_stream.unchecked};
}

Owned<Event> mark_time(Stream stream) {
  Event event = nullptr;
  driver().create_event(&event, 0);
  Owned<Event> owned(event, driver().destroy_event.unchecked);
  driver().record_event(event, stream);
  return owned;
}

double seconds_between(const Owned<Event>& start, const Owned<Event>& end) {
  float milliseconds = 0;
  driver().elapsed_milliseconds(&milliseconds, start.get(), end.get());
  return milliseconds * 1e-3;
}

double rough_seconds(const Work& work, Stream stream) {
  work(stream);  // loads its kernels
  const auto start = mark_time(stream);
  work(stream);
  const auto end = mark_time(stream);
  driver().synchronize(stream);
  return std::max(seconds_between(start, end), 1e-6);
}

Owned<GraphExec> capture(const Work& work, int repeats, Stream stream) {
  driver().begin_capture(stream, CaptureMode::this_thread);
  Graph graph = nullptr;
  try {
    for (int i = 0; i < repeats; ++i) work(stream);
  } catch (...) {
    if (driver().end_capture.unchecked(stream, &graph) == 0) driver().destroy_graph.unchecked(graph);
    throw;
  }
  driver().end_capture(stream, &graph);
  const Owned<Graph> owned(graph, driver().destroy_graph.unchecked);
  GraphExec instance = nullptr;
  driver().instantiate_graph(&instance, graph, 0);
  return {instance, driver().destroy_graph_exec.unchecked};
}

}  // namespace

std::vector<double> time_in_graphs(std::span<const Work> candidates) {
  if (candidates.empty()) return {};
  const Owned<Stream> stream = new_stream();
  std::vector<Owned<GraphExec>> graphs;
  std::vector<int> repeats;
  double round_seconds = 0;
  for (const Work& work : candidates) {
    const double seconds = rough_seconds(work, stream.get());
    repeats.push_back(static_cast<int>(std::clamp(graph_seconds / seconds, 1.0, most_repeats)));
    graphs.push_back(capture(work, repeats.back(), stream.get()));
    round_seconds += seconds * repeats.back();
  }

  // A graph's first launch also uploads it.
  for (const auto& graph : graphs) driver().launch_graph(graph.get(), stream.get());

  const int rounds = static_cast<int>(std::clamp(budget_seconds / round_seconds, fewest_rounds, most_rounds));
  std::vector<size_t> order(candidates.size()), turns;
  std::iota(order.begin(), order.end(), 0);
  std::mt19937 random;
  std::vector<Owned<Event>> marks;
  marks.push_back(mark_time(stream.get()));
  for (int round = 0; round < rounds; ++round) {
    std::ranges::shuffle(order, random);
    for (const size_t candidate : order) {
      driver().launch_graph(graphs[candidate].get(), stream.get());
      marks.push_back(mark_time(stream.get()));
      turns.push_back(candidate);
    }
  }
  driver().synchronize(stream.get());

  std::vector<std::vector<double>> samples(candidates.size());
  for (size_t turn = 0; turn < turns.size(); ++turn) {
    samples[turns[turn]].push_back(seconds_between(marks[turn], marks[turn + 1]) / repeats[turns[turn]]);
  }
  std::vector<double> medians;
  for (std::vector<double>& times : samples) {
    std::ranges::sort(times);
    medians.push_back(times[times.size() / 2]);
  }
  return medians;
}

}  // namespace kukri::device::cuda
