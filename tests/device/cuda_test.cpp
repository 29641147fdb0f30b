// Streams, graphs and contexts, which only a GPU has.
#include <future>

#include <gmock/gmock.h>

#include "device/driver.hpp"
#include "device/fixtures.hpp"
#include "support/device_under_test.hpp"
#include "support/scoped.hpp"

namespace kukri::device::cuda {
namespace {

class Cuda : public testing::Test {
 protected:
  void SetUp() override {
    KUKRI_SKIP_WITHOUT_GPU();
    driver().retain_primary_context(&context_, 0);
    scope_.emplace(context_);
    for (Stream& stream : streams_) driver().create_stream(&stream, non_blocking_stream);
  }

  static Device& gpu() { return open_gpu(0); }

  /// Captures in global mode, the strictest, on a thread that then exits.
  Graph capture(const Work& work) const {
    return std::async(std::launch::async,
                      [&] {
                        const ContextScope scope(context_);
                        driver().begin_capture(streams_[0], CaptureMode::global);
                        work(streams_[0]);
                        Graph graph = nullptr;
                        driver().end_capture(streams_[0], &graph);
                        return graph;
                      })
        .get();
  }

  /// The instance alone keeps what the graph points to.
  static GraphExec instantiate_and_destroy(Graph graph) {
    GraphExec instance = nullptr;
    driver().instantiate_graph(&instance, graph, 0);
    driver().destroy_graph(graph);
    return instance;
  }

  Context context_ = nullptr;
  std::optional<ContextScope> scope_;
  std::array<Stream, 2> streams_{};
};

TEST_F(Cuda, DescribesTheGpu) {
  const Spec& spec = gpu().spec();
  EXPECT_EQ(spec.cluster_sms[1], spec.sms);
  EXPECT_GT(spec.bytes_per_second, 1e10);
  if (spec.arch != 90) return;
  EXPECT_EQ(spec.shared_bytes, h100().shared_bytes);
  for (int size = 2; size <= 8; ++size) {
    EXPECT_THAT(spec.cluster_sms[size], testing::AllOf(testing::Gt(spec.sms / 2), testing::Le(spec.sms)))
        << size;
  }
}

TEST_F(Cuda, KeepsTheCallersContext) {
  const auto context_after_a_call = [] {
    const Buffer total = zeroed_word(gpu());
    add_through_scratch(gpu(), total.data(), 1, nullptr);
    gpu().synchronize(nullptr);
    Context current = nullptr;
    driver().current_context(&current);
    return current;
  };
  EXPECT_EQ(context_after_a_call(), context_);
  EXPECT_EQ(std::async(std::launch::async, context_after_a_call).get(), nullptr);
}

TEST_F(Cuda, StreamsShareNoWorkspace) {
  const std::array totals{zeroed_word(gpu()), zeroed_word(gpu())};
  for (int call = 0; call < 2000; ++call) {
    for (int s = 0; s < 2; ++s) add_through_scratch(gpu(), totals[s].data(), s + 1, streams_[s]);
  }
  for (int s = 0; s < 2; ++s) {
    EXPECT_EQ(download(gpu(), totals[s].data(), 1, streams_[s])[0], 2000 * summed_blocks * (s + 1));
  }
  EXPECT_NE(gpu().counters(streams_[0]), gpu().counters(streams_[1]));
}

TEST_F(Cuda, AFirstCallCanBeCapturedAndAddsOnlyKernels) {
  const test::ScopedCache cold_cache;
  void* total = nullptr;
  driver().allocate(&total, 4);
  Graph graph = capture([&](void* stream) {
    for (int call = 0; call < 3; ++call)
      add_through_scratch(gpu(), total, 1, stream, 64 << call, /*variant=*/1);
  });
  size_t nodes = 0;
  Entry<Graph, void*, size_t*>(driver().library, "cuGraphGetNodes")(graph, nullptr, &nodes);
  EXPECT_EQ(nodes, 3);
  driver().fill_words(total, 0, 1, streams_[0]);
  driver().launch_graph(instantiate_and_destroy(graph), streams_[0]);
  EXPECT_EQ(download(gpu(), total, 1, streams_[0])[0], 3 * summed_blocks);
}

TEST_F(Cuda, GraphsShareAStatusWordAndStreamsDoNot) {
  uint32_t* status = nullptr;
  Graph graph = capture([&](void* stream) {
    status = gpu().status(stream);
    add_through_scratch(gpu(), status, 1, stream);
  });
  driver().launch_graph(instantiate_and_destroy(graph), streams_[0]);
  gpu().synchronize(streams_[0]);
  EXPECT_EQ(status, gpu().graph_status());
  EXPECT_EQ(std::exchange(*status, 0), summed_blocks);
  EXPECT_NE(gpu().status(streams_[0]), status);
  EXPECT_NE(gpu().status(streams_[0]), gpu().status(streams_[1]));
}

TEST_F(Cuda, ACaptureReusesScratchThatItGaveBack) {
  driver().destroy_graph(capture([](void* stream) {
    const void* first = gpu().scratch(1024, stream).data();
    const Buffer second = gpu().scratch(512, stream), third = gpu().scratch(512, stream);
    EXPECT_EQ(second.data(), first);
    EXPECT_NE(third.data(), first);
  }));
}

TEST_F(Cuda, GraphsKeepWorkspaceOfTheirOwn) {
  const std::array totals{zeroed_word(gpu()), zeroed_word(gpu())};
  std::array<GraphExec, 2> instances{};
  for (int g = 0; g < 2; ++g) {
    instances[g] = instantiate_and_destroy(
        capture([&](void* stream) { add_through_scratch(gpu(), totals[g].data(), g + 1, stream); }));
  }
  // Had the graphs' memory been given back, these would now lie on it.
  std::vector<Buffer> sentinels;
  for (const int64_t bytes : {64, 64, 65536, 65536, 1 << 22}) {
    sentinels.push_back(gpu().scratch(bytes, streams_[0]));
    driver().fill_words(sentinels.back().data(), 77, bytes / 4, streams_[0]);
  }
  gpu().synchronize(streams_[0]);
  for (int replay = 0; replay < 100; ++replay) {
    for (int g = 0; g < 2; ++g) driver().launch_graph(instances[g], streams_[g]);
  }
  for (int g = 0; g < 2; ++g) {
    EXPECT_EQ(download(gpu(), totals[g].data(), 1, streams_[g])[0], 100 * summed_blocks * (g + 1));
    driver().destroy_graph_exec(instances[g]);
  }
  for (const Buffer& sentinel : sentinels)
    EXPECT_THAT(download(gpu(), sentinel.data(), 16), testing::Each(77));
}

TEST_F(Cuda, DestroyedGraphsGiveTheirWorkspaceBack) {
  size_t free_bytes = 0, total_bytes = 0;
  Entry<size_t*, size_t*>(driver().library, "cuMemGetInfo_v2")(&free_bytes, &total_bytes);
  const Buffer total = zeroed_word(gpu());
  // Together these graphs ask for twice the memory that there is.
  for (int graph = 0; graph < 128; ++graph) {
    GraphExec instance = instantiate_and_destroy(capture([&](void* stream) {
      add_through_scratch(gpu(), total.data(), 1, stream, static_cast<int64_t>(free_bytes / 64));
    }));
    driver().launch_graph(instance, streams_[0]);
    gpu().synchronize(streams_[0]);
    driver().destroy_graph_exec(instance);
  }
  EXPECT_EQ(download(gpu(), total.data(), 1)[0], 128 * summed_blocks);
}

}  // namespace
}  // namespace kukri::device::cuda
