// Compiling, and the cache between a source and its binary.
#include "jit/compile.hpp"

#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <fstream>
#include <future>
#include <vector>

#include <fcntl.h>
#include <fmt/format.h>
#include <gmock/gmock.h>

#include "base/files.hpp"
#include "jit/cache.hpp"
#include "jit/digest.hpp"
#include "jit/embedded_headers.hpp"
#include "jit/shared_object.hpp"
#include "support/scoped.hpp"

namespace kukri::jit {
namespace {

namespace fs = std::filesystem;
using testing::AllOf;
using testing::HasSubstr;
using testing::ThrowsMessage;

constexpr Target emulated{.emulated = true};

/// A kernel that, when compiled for the host, also exports `value`.
Source exporting(int value) {
  return {"answer", fmt::format(R"(#include <kukri/arch/thread.hpp>
extern "C" KUKRI_KERNEL(32, 1) answer(int* out) {{ *out = {0}; }}
#ifndef __CUDACC__
extern "C" [[gnu::visibility("default")]] const int value = {0};
#endif
)",
                                value)};
}

int value_from(const Source& source) {
  return *static_cast<const int*>(SharedObject::from_bytes(compile(source, emulated).bytes).symbol("value"));
}

/// Runs a line of shell before the real compiler.
struct ScopedCompiler {
  explicit ScopedCompiler(const std::string& line) {
    base::write_file_atomically(folder.path() / "compiler", "#!/bin/sh\n" + line + "\nexec c++ \"$@\"\n",
                                fs::perms::owner_all);
  }

  base::TemporaryDirectory folder;
  test::ScopedVariable chosen{"KUKRI_CXX", folder.path() / "compiler"};
};

/// The child exits with what `work` returns. If that throws it aborts, and does not go on to the next test.
pid_t in_child(const auto& work) noexcept {
  const pid_t child = fork();
  if (child == 0) _exit(work());
  return child;
}

int status_of(pid_t child) {
  siginfo_t end{};
  waitid(P_PID, child, &end, WEXITED);
  return end.si_status;
}

std::string stderr_of(const auto& work) {
  testing::internal::CaptureStderr();
  work();
  return testing::internal::GetCapturedStderr();
}

class Compile : public testing::Test {
 protected:
  int64_t compiles() const { return compile_count() - compiles_before_; }
  fs::path kernels() const { return cache_.folder.path() / "kernels"; }
  fs::path newest_entry() const { return kernels() / (list_cache().at(0).key + ".kernel"); }

  test::ScopedCache cache_;
  int64_t compiles_before_ = compile_count();
};

TEST_F(Compile, GivesACubinAndKeepsTheAssemblersLog) {
  const Binary first = compile(exporting(1), {});
  EXPECT_THAT(first.bytes, testing::StartsWith("\177ELF"));
  EXPECT_THAT(first.log, AllOf(HasSubstr("sm_90a"), HasSubstr("0 bytes spill stores")));
  const Binary second = compile(exporting(1), {});
  EXPECT_EQ(second.bytes, first.bytes);
  EXPECT_EQ(second.log, first.log);
  EXPECT_EQ(compiles(), 1);
}

TEST_F(Compile, EmbedsTheHeadersUnchanged) {
  ASSERT_FALSE(embedded_headers().empty());
  for (const Header& header : embedded_headers()) {
    EXPECT_TRUE(header.text == base::read_file(fs::path(KUKRI_SOURCE_DIR) / "include" / header.name))
        << header.name;
  }
}

TEST_F(Compile, KeysOnSourceAndTarget) {
  EXPECT_EQ(value_from(exporting(65)), 65);
  EXPECT_EQ(value_from(exporting(66)), 66);
  EXPECT_THAT(compile(exporting(65), {.arch = 80}).log, HasSubstr("sm_80"));
  EXPECT_THAT(compile(exporting(65), {.arch = 90}).log, HasSubstr("sm_90a"));
  compile(exporting(65), {.emulated = true, .checked = true});
  EXPECT_EQ(compiles(), 5);
  EXPECT_EQ(list_cache().size(), 5);
}

TEST_F(Compile, KeysOnTheCompilersContents) {
  const base::TemporaryDirectory folder;
  const test::ScopedVariable chosen("KUKRI_CXX", folder.path() / "a compiler");
  Source source = exporting(0);
  source.text.replace(source.text.rfind("= 0"), 3, "= VALUE");
  for (const int value : {65, 66}) {
    base::write_file_atomically(folder.path() / "a compiler",
                                fmt::format("#!/bin/sh\nexec c++ -DVALUE={} \"$@\"\n", value),
                                fs::perms::owner_all);
    EXPECT_EQ(value_from(source), value);
  }
}

TEST_F(Compile, RefusesAnIncludeThatTheKeyCannotCover) {
  const Source source{"answer", "  #  include \"epilogue.hpp\"\n" + exporting(1).text};
  EXPECT_THAT([&] { compile(source, emulated); },
              ThrowsMessage<std::invalid_argument>(HasSubstr("epilogue.hpp")));
}

TEST_F(Compile, ThrowsTheCompilersLogAndCachesNothing) {
  const Source source{"answer", exporting(1).text + "int broken = no_such_name;\n"};
  for (const Target& target : {Target{}, emulated}) {
    EXPECT_THAT([&] { compile(source, target); },
                ThrowsMessage<std::runtime_error>(HasSubstr("no_such_name")));
  }
  EXPECT_THROW(compile_all(std::vector{source}, emulated), std::runtime_error);
  EXPECT_TRUE(list_cache().empty());
}

TEST_F(Compile, SaysHowToGetAHostCompiler) {
  const test::ScopedVariable path("PATH", cache_.folder.path());
  const auto run = [] { compile(exporting(1), emulated); };
  {
    const test::ScopedVariable unset("KUKRI_CXX", "");
    EXPECT_THAT(
        run, ThrowsMessage<std::runtime_error>(AllOf(HasSubstr("C++20 compiler"), HasSubstr("KUKRI_CXX"))));
  }
  const test::ScopedVariable chosen("KUKRI_CXX", "g++-99");
  EXPECT_THAT(run, ThrowsMessage<std::runtime_error>(HasSubstr("KUKRI_CXX = g++-99")));
}

TEST_F(Compile, EqualRequestsShareOneCompile) {
  std::vector<std::future<int>> threads(8);
  for (size_t i = 0; i < threads.size(); ++i)
    threads[i] = std::async(std::launch::async, value_from, exporting(i % 2));
  for (size_t i = 0; i < threads.size(); ++i) EXPECT_EQ(threads[i].get(), i % 2);
  EXPECT_EQ(compiles(), 2);
}

TEST_F(Compile, AllFillsTheCacheAndClearEmptiesIt) {
  const std::vector sources{exporting(1), exporting(2), exporting(3)};
  compile_all(sources, {});
  compile_all(sources, {});
  EXPECT_EQ(compiles(), 3);
  EXPECT_EQ(list_cache().at(0).name, "answer");
  EXPECT_EQ(list_cache().at(0).target, "sm_90a");
  base::write_file_atomically(kernels() / "notes.txt", "mine");
  EXPECT_EQ(clear_cache(), 3);
  EXPECT_TRUE(list_cache().empty());
  EXPECT_TRUE(fs::exists(kernels() / "notes.txt"));
}

TEST_F(Compile, ProcessesShareACacheThoughOneIsKilled) {
  const base::TemporaryDirectory scratch;
  const test::ScopedVariable temporary("TMPDIR", scratch.path());
  // This compiler kills the test's child that started it, so the death is surely in mid-compile.
  const ScopedCompiler killer(R"([ -n "$VICTIM" ] && kill -KILL "$VICTIM" && exit)");

  const auto start = [](bool is_victim) {
    return in_child([=] {
      if (is_victim) setenv("VICTIM", std::to_string(getpid()).c_str(), 1);
      return value_from(exporting(64));
    });
  };
  EXPECT_EQ(status_of(start(true)), SIGKILL);
  std::vector<pid_t> children(15);
  for (pid_t& child : children) child = start(false);
  for (const pid_t child : children) EXPECT_EQ(status_of(child), 64);
  EXPECT_EQ(value_from(exporting(64)), 64);
  EXPECT_EQ(compiles(), 0);
}

TEST_F(Compile, ADamagedEntryIsCompiledAgain) {
  value_from(exporting(1));
  const std::string another_kernel = base::read_file(newest_entry());
  clear_cache();
  value_from(exporting(64));
  const fs::path entry = newest_entry();
  const std::string whole = base::read_file(entry);
  std::string flipped = whole;
  flipped[flipped.size() / 2] ^= 1;
  for (const std::string& damaged :
       {whole.substr(0, whole.size() / 2), std::string(), flipped, another_kernel}) {
    std::ofstream(entry, std::ios::binary) << damaged;
    const int64_t before = compiles();
    EXPECT_EQ(value_from(exporting(64)), 64);
    EXPECT_EQ(value_from(exporting(64)), 64);
    EXPECT_EQ(compiles(), before + 1);
  }
}

TEST_F(Compile, TrustsOnlyWhatOthersCannotWrite) {
  value_from(exporting(64));
  EXPECT_EQ(fs::status(kernels()).permissions(), fs::perms::owner_all);
  fs::permissions(newest_entry(), fs::perms::others_write, fs::perm_options::add);
  EXPECT_THAT(stderr_of([] { EXPECT_EQ(value_from(exporting(64)), 64); }),
              HasSubstr(".kernel, which holds code and which others can write"));
  EXPECT_EQ(compiles(), 2);
}

TEST_F(Compile, IgnoresAFolderThatOthersCanWriteAndSaysSoOnce) {
  write_cache("old", "kernel", "sm_90a", {});
  fs::permissions(kernels(), fs::perms::group_write, fs::perm_options::add);
  EXPECT_THAT(stderr_of([] { EXPECT_FALSE(read_cache("old")); }),
              AllOf(HasSubstr(kernels().string()), HasSubstr("chmod")));
  EXPECT_EQ(stderr_of([] { write_cache("new", "kernel", "sm_90a", {}); }), "");
  fs::permissions(kernels(), fs::perms::owner_all);
  EXPECT_TRUE(read_cache("old"));
  EXPECT_FALSE(read_cache("new"));
}

TEST_F(Compile, AnEntryOfAnotherShapeIsAMissDespiteItsChecksum) {
  write_cache("key", "kernel", "sm_90a", {});
  for (const std::string record : {"", "\x80", "\x01",
                                   "\x84\xA4name\x01\xA6target\x01\xA5"
                                   "bytes\x01\xA3log\x01"}) {
    base::write_file_atomically(kernels() / "key.kernel", digest("key" + record) + record,
                                fs::perms::owner_read);
    EXPECT_FALSE(read_cache("key"));
    EXPECT_TRUE(list_cache().empty());
  }
}

TEST_F(Compile, AFullDiskLeavesNoPartOfAnything) {
  const base::TemporaryDirectory scratch;
  const test::ScopedVariable temporary("TMPDIR", scratch.path());
  const int status = status_of(in_child([] {
    // A limit on the size of files fails writes half-way, as a full disk does.
    const rlimit small{1000, 1000};
    std::signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &small);
    // The warning has nowhere to go either.
    dup2(open("/dev/full", O_WRONLY), STDERR_FILENO);
    const auto for_the_emulator = [] { compile(exporting(1), emulated); };
    const bool explained =
        testing::Value(for_the_emulator, ThrowsMessage<std::runtime_error>(HasSubstr("cannot write")));
    return explained && compile(exporting(1), {}).bytes.size() > 1000 ? 64 : 1;
  }));
  EXPECT_EQ(status, 64);
  EXPECT_TRUE(fs::is_empty(kernels()));
  EXPECT_TRUE(fs::is_empty(scratch.path()));
}

TEST_F(Compile, SaysThatItsCompilerWasStopped) {
  const ScopedCompiler compiler("kill -TERM $$");
  EXPECT_THAT([] { compile(exporting(1), emulated); },
              ThrowsMessage<std::runtime_error>(HasSubstr("stopped by a signal")));
  EXPECT_TRUE(list_cache().empty());
}

TEST_F(Compile, AForkedChildDoesNotWaitForItsParentsCompile) {
  const fs::path pipe = cache_.folder.path() / "pipe";
  mkfifo(pipe.c_str(), S_IRWXU);
  // The parent's compile stands still from when the pipe opens until it closes.
  const ScopedCompiler compiler(
      fmt::format("[ \"$1\" = -shared ] || [ -n \"$CHILD\" ] || cat '{}'", pipe.string()));
  auto parents = std::async(std::launch::async, value_from, exporting(64));
  std::ofstream holding(pipe);
  EXPECT_EQ(status_of(in_child([] {
              setenv("CHILD", "1", 1);
              return value_from(exporting(64));
            })),
            64);
  holding.close();
  EXPECT_EQ(parents.get(), 64);
}

TEST_F(Compile, WorksWithACacheThatCannotBeWritten) {
  // Permissions do not stop root, but a file in the folder's place does.
  base::write_file_atomically(kernels(), "", fs::perms::owner_all);
  EXPECT_EQ(value_from(exporting(64)), 64);
  EXPECT_TRUE(list_cache().empty());
}

TEST_F(Compile, DropsTheLeastRecentlyUsedPastTheLimit) {
  const test::ScopedVariable limit("KUKRI_CACHE_MAX_MIB", "1");
  const Binary binary{.bytes = std::string(400'000, 'x')};
  for (const char* key : {"old", "used"}) {
    write_cache(key, "kernel", "sm_90a", binary);
    fs::last_write_time(newest_entry(), fs::file_time_type::clock::now() - std::chrono::hours(1));
  }
  ASSERT_TRUE(read_cache("used"));
  write_cache("new", "kernel", "sm_90a", binary);
  EXPECT_FALSE(read_cache("old"));
  EXPECT_TRUE(read_cache("used"));
  EXPECT_TRUE(read_cache("new"));

  const test::ScopedVariable wrong("KUKRI_CACHE_MAX_MIB", "1G");
  EXPECT_THAT([&] { write_cache("new", "kernel", "sm_90a", binary); },
              ThrowsMessage<std::invalid_argument>(HasSubstr("KUKRI_CACHE_MAX_MIB = 1G")));
}

}  // namespace
}  // namespace kukri::jit
