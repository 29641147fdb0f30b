// Choosing an NVRTC. The libraries here are empty shells, which shows that none is loaded to be chosen.
#include "jit/nvrtc_search.hpp"

#include <fmt/format.h>
#include <gmock/gmock.h>

#include "base/files.hpp"
#include "support/scoped.hpp"

namespace kukri::jit {
namespace {

namespace fs = std::filesystem;
using testing::AllOf;
using testing::HasSubstr;
using testing::ThrowsMessage;

class NvrtcSearch : public testing::Test {
 protected:
  ~NvrtcSearch() override { set_driver_version(0); }

  fs::path install(const fs::path& place, int major, int minor, std::string_view contents = "") const {
    const fs::path folder = fs::canonical(root_.path()) / place;
    fs::create_directories(folder);
    base::write_file_atomically(folder / fmt::format("libnvrtc-builtins.so.{}.{}", major, minor), "");
    fs::path library = folder / fmt::format("libnvrtc.so.{}", major);
    base::write_file_atomically(library, contents);
    return library;
  }

  base::TemporaryDirectory root_;
  test::ScopedVariable choice_{"KUKRI_NVRTC", root_.path()};
};

TEST_F(NvrtcSearch, TakesTheNewestThatGpuAndDriverAccept) {
  const fs::path twelve = install("lib/python3.12/site-packages/nvidia/cuda_nvrtc/lib", 12, 6);
  const fs::path thirteen = install("lib64", 13, 1);
  EXPECT_EQ(find_nvrtc(90).path, thirteen);
  EXPECT_EQ(find_nvrtc(90).version, 13010);
  EXPECT_EQ(find_nvrtc(70).path, twelve);
  set_driver_version(13000);
  EXPECT_EQ(find_nvrtc(90).path, thirteen);
  set_driver_version(12020);
  EXPECT_EQ(find_nvrtc(90).path, twelve);
  EXPECT_THAT([] { find_nvrtc(120); },
              ThrowsMessage<std::runtime_error>(AllOf(HasSubstr("sm_120 needs 12.8"),
                                                      HasSubstr("the driver is for CUDA 12.2"),
                                                      HasSubstr("nvidia-cuda-nvrtc-cu12"))));
}

TEST_F(NvrtcSearch, FindsAWheelInSitePackages) {
  const test::ScopedVariable no_choice("KUKRI_NVRTC", "");
  const fs::path wheel = install("packages/nvidia/cu15/lib", 15, 0);
  add_site_packages(root_.path() / "packages");
  EXPECT_EQ(find_nvrtc(90).path, wheel);
}

TEST_F(NvrtcSearch, SaysWhatIsWrongAndHowToGetOne) {
  EXPECT_THAT([] { find_nvrtc(90); },
              ThrowsMessage<std::runtime_error>(AllOf(HasSubstr("KUKRI_NVRTC = " + root_.path().string()),
                                                      HasSubstr("pip install nvidia-cuda-nvrtc"))));
  install("lib", 12, 4);
  EXPECT_THAT([] { find_nvrtc(90); },
              ThrowsMessage<std::runtime_error>(HasSubstr("is version 12.4, and sm_90 needs 12.6")));
}

TEST_F(NvrtcSearch, IdentityFollowsContentsAndNotPlace) {
  const auto identity = [&](const char* place, const char* contents) {
    const test::ScopedVariable file("KUKRI_NVRTC", install(place, 13, 0, contents));
    return find_nvrtc(90).identity;
  };
  EXPECT_EQ(identity("here", "build 1"), identity("there", "build 1"));
  EXPECT_NE(identity("here", "build 1"), identity("here", "build 2"));
}

}  // namespace
}  // namespace kukri::jit
