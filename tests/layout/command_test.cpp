// `kukri layout`, as its users call it.
#include <gmock/gmock.h>

#include <fstream>
#include <iostream>
#include <sstream>

#include "base/files.hpp"
#include "cli.hpp"
#include "kukri/layout/text.hpp"
#include "layout/atoms.hpp"
#include "layout/support.hpp"

namespace kukri::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::StartsWith;

struct Outcome {
  int status;
  std::string out, errors;
};

Outcome layout_command(const std::vector<std::string>& arguments, const std::string& input = "") {
  std::vector<const char*> argv = {"kukri", "layout"};
  for (const std::string& argument : arguments) argv.push_back(argument.c_str());
  std::istringstream lines(input);
  std::streambuf* const keyboard = std::cin.rdbuf(lines.rdbuf());
  testing::internal::CaptureStdout();
  testing::internal::CaptureStderr();
  const int status = cli::run(static_cast<int>(argv.size()), argv.data());
  std::cin.rdbuf(keyboard);
  return {status, testing::internal::GetCapturedStdout(), testing::internal::GetCapturedStderr()};
}

std::string answer(const std::vector<std::string>& arguments) {
  const Outcome outcome = layout_command(arguments);
  EXPECT_EQ(outcome.status, 0) << outcome.errors;
  return outcome.out;
}

std::string refusal(const std::vector<std::string>& arguments) {
  const Outcome outcome = layout_command(arguments);
  EXPECT_NE(outcome.status, 0) << arguments[0];
  EXPECT_EQ(outcome.out, "");
  return outcome.errors;
}

/// The rows after the comments and the heading.
std::vector<std::array<std::string, 3>> read_table(const std::string& name) {
  std::ifstream file(KUKRI_SOURCE_DIR "/tests/layout/" + name);
  std::vector<std::array<std::string, 3>> rows;
  for (std::string line; std::getline(file, line);) {
    if (line.starts_with('#')) continue;
    std::istringstream fields(line);
    for (std::string& field : rows.emplace_back()) std::getline(fields, field, '\t');
  }
  return {rows.begin() + 1, rows.end()};
}

TEST(LayoutCommand, AgreesWithEveryRecordedAnswer) {
  const auto rows = read_table("layouts.tsv");
  ASSERT_EQ(rows.size(), 504);
  std::string input;
  for (const auto& row : rows) input += row[0] + "\n";
  std::istringstream answers(layout_command({"-"}, input).out);
  for (const auto& [expression, expected, tags] : rows) {
    std::string got;
    ASSERT_TRUE(std::getline(answers, got));
    if (expected.find(':') == std::string::npos) {
      EXPECT_EQ(got, expected) << expression;
    } else {
      EXPECT_EQ(offsets(parse_layout(got)), offsets(parse_layout(expected))) << expression;
      EXPECT_EQ(mode_sizes(parse_layout(got)), mode_sizes(parse_layout(expected))) << expression;
    }
  }
}

TEST(LayoutCommand, Evaluates) {
  const std::pair<std::string, std::string> cases[] = {
      {"(_8,_8):(_16,_128)", "(8,8):(16,128)"},
      {" ( 4, (3,), ) : (_-1, (4))\r\n", "(4,(3)):(-1,(4))"},
      {"Sw<3,3,3> o _0 o (_8,_64):(_64,_1)", "Sw<3,3,3> o (8,64):(64,1)"},
      {"(4,3):(3,1) o 6:2", "(2,3):(6,1)"},
      {"size((65536,65536):(1,65536))", "4294967296"},
      {"complement(3:2,12)", "(2,2):(1,6)"},
      {"coordinate((4,(2,3)):(6,(3,1)),13)", "(1,(1,1))"},
      {"slice((4,(2,3)):(6,(3,1)),(1,(_,2)))", "8 + (2):(3)"},
      {"offset_at(slice(Sw<3,3,3> o (8,64):(64,1),(1,_)),0)", "72"},
      {"concatenate(make_layout((2,3)),mode((4,5):(7,9),1))", "((2,3),5):((1,2),9)"},
      {"composition((8,6,2):(1,8,48),(_4:_2,_3:_1))", "(4,3):(2,8)"},
      {"zipped_divide(((4,4),6):((1,4),16),((2,2),3))", "(((2,2),3),((2,2),2)):(((1,4),16),((2,8),48))"},
      {"zipped_product((2,5):(5,1),[3:5,4:6])", "((2,5),(3,4)):((5,1),(10,30))"},
      {"tile_to_shape(Sw<3,3,3> o (8,64):(64,1),(128,128))",
       "Sw<3,3,3> o ((8,16),(64,2)):((64,512),(1,8192))"},
      {"local_tile((512,64):(64,1),(128,128,8),(1,2,_),(_1,X,_1))", "8192 + (128,8,8):(64,1,8)"},
      {"local_partition((128,8):(1,128),(16,16):(1,16),17,(1,X))", "1 + (8,8):(16,128)"},
      {"local_partition((128,8):(1,128),(16,16):(1,16),35,(X,1))", "2 + (8,8):(16,128)"},
      {"partition((4,4):(1,4),8:1)", "(8,(2)):(1,(8))"},
  };
  for (const auto& [expression, expected] : cases) {
    EXPECT_EQ(answer({expression}), expected + "\n");
    EXPECT_EQ(answer({expected}), expected + "\n");
  }
}

TEST(LayoutCommand, PointsAtTheFault) {
  struct Case {
    std::string before, after, reason;
  };
  const Case cases[] = {
      {"(4,3:(3,1)", "", "expected ',' or ')'"},
      {"(4,3):", "", "expected an integer"},
      {"(4,", ",3):(1,4)", "expected an integer"},
      {"8:-", "x", "expected a digit"},
      {"8:1", ".5", "expected the end"},
      {"(4,3)", ":(3,1,2)", "must nest alike"},
      {"(4,0)", ":(1,4)", "extent 0 must be at least 1"},
      {"(4,3)", ":(1,_)", "without '_'"},
      {"size(", "coalese(8:1))", "unknown function 'coalese'"},
      {"", "composition(8:1)", "takes (layout, tiler), but got 1 argument"},
      {"", "coalesce((4,3))", "expected a layout, shape:stride, but got (4,3)"},
      {"size(", "composition((4,3):(1,10),6:1))", "4 does not divide 6"},
      {"", "composition((4,3):(1,10),(2,2):(2,2))", "index 3 needs offset 10"},
      {"", "complement((2,2):(1,1),8)", "overlap"},
      {"", "left_inverse(4:-1)", "stride -1"},
      {"", "right_inverse(Sw<1,0,1> o 4:1)", "no swizzle or offset"},
      {"", "logical_divide(8:1,[2,2])", "2 modes were given for a rank of 1"},
      {"", "slice((4,3):(3,1),(_,3))", "coordinate 3 is outside extent 3"},
      {"", "partition((6,4):(1,6),(4,4):(1,4))", "extent 6 must be a multiple of 4"},
      {"", "partition((4,4):(1,4),(2,2):(1,4))", "each number from 0 to 3 once"},
      {"", "partition((4,4):(1,4),(2,2):(1,2),(X,X))", "at least one mode"},
      {"", "Sw<3,4,2> o 8:1", "shift = 2"},
      {"8:", "9223372036854775808", "overflows"},
      {"(4294967296,4294967296)", ":(0,0)", "4294967296 * 4294967296 overflows"},
      {"", "composition(2:4000000000,4:4000000000)", "overflows"},
      {"9223372036854775807 ", "+ 8:1", "overflows"},
      {std::string(16, '('), "(1", "at most 16 deep"},
  };
  for (const auto& [before, after, reason] : cases) {
    const std::string caret = "\n  " + before + after + "\n  " + std::string(before.size(), ' ') + "^";
    EXPECT_THAT(refusal({before + after}), AllOf(HasSubstr(reason), HasSubstr(caret)));
  }
}

TEST(LayoutCommand, RefusesHugeInputWithAShortMessage) {
  std::string calls, wide = "(";
  for (int i = 0; i < 10000; ++i) {
    calls += "coalesce(";
    wide += "1,";
  }
  EXPECT_THAT(refusal({calls}), AllOf(HasSubstr("at most 64 deep"), testing::SizeIs(testing::Lt(400))));
  EXPECT_THAT(refusal({wide}), AllOf(HasSubstr("at most 32 integers"), testing::SizeIs(testing::Lt(400))));
  EXPECT_THAT(refusal({"(100000,100000):(1,0)", "--table"}), HasSubstr("too many to draw"));
}

TEST(LayoutCommand, KeepsAnswersLevelWithTheirLines) {
  const Outcome outcome = layout_command({"-"}, "\xEF\xBB\xBFsize(8:1)\r\n\r\n# note\n8:\n4:2");
  EXPECT_NE(outcome.status, 0);
  EXPECT_EQ(outcome.out, "8\nerror\n4:2\n");
  EXPECT_THAT(outcome.errors, HasSubstr("line 4: expected"));
  EXPECT_EQ(layout_command({"-"}, "8:1\n").status, 0);
}

TEST(LayoutCommand, PrintsTables) {
  EXPECT_EQ(answer({"(2,3):(3,1)", "--table"}),
            "(2,3):(3,1)\n"
            "  |  0  1  2\n"
            "--+---------\n"
            "0 |  0  1  2\n"
            "1 |  3  4  5\n");
  EXPECT_THAT(answer({"(4,2):(1,4)", "--threads", "(2,2):(2,1)"}), HasSubstr("3 |  T2V1  T3V1\n"));
  EXPECT_THAT(answer({"(4,2):(1,4)", "--threads", "(2,4):(1,2)", "--projection", "(1,X)"}),
              HasSubstr("3 |  T1V1+  T1V3+\n"));
  EXPECT_THAT(answer({"Sw<1,0,3> o (2,2):(8,1)", "--banks", "16"}), HasSubstr("1 |  4  0\n"));
  EXPECT_THAT(answer({"--mma", "SM80_16x8x8_F32F16F16F32_TN"}), HasSubstr(" 9 |   T4V2   T4V3   T5V2"));
}

TEST(LayoutCommand, WritesAnSvgOrNothing) {
  const base::TemporaryDirectory folder;
  const std::string path = folder.path() / "tile.svg";
  EXPECT_THAT(refusal({"(8,8):(8,1)", "--banks", "3", "--svg", path}), HasSubstr("3 bytes"));
  EXPECT_FALSE(std::filesystem::exists(path));
  EXPECT_EQ(answer({"Sw<1,0,3> o (2,2):(800,1)", "--svg", path}), "");
  EXPECT_EQ(answer({"Sw<1,0,3> o (2,2):(800,1)", "--svg", "-"}), base::read_file(path));
  EXPECT_THAT(base::read_file(path),
              AllOf(StartsWith("<svg "), HasSubstr(">801</text>"), HasSubstr("Sw&#60;1,0,3&#62;")));
}

TEST(LayoutCommand, ProposesSwizzlesThatRemoveConflicts) {
  struct Case {
    std::string tile, bytes, vector, ways, swizzle;
  };
  // The first three are TMA's 128-, 64- and 32-byte swizzles.
  const Case cases[] = {
      {"(64,64):(64,1)", "2", "8", "8", "Sw<3,3,3>"},  {"(64,32):(32,1)", "2", "8", "4", "Sw<2,3,3>"},
      {"(64,16):(16,1)", "2", "8", "2", "Sw<1,3,3>"},  {"(32,32):(32,1)", "4", "1", "32", "Sw<5,0,5>"},
      {"(32,16):(16,1)", "8", "1", "16", "Sw<4,0,4>"}, {"(32,128):(128,1)", "1", "1", "32", "Sw<5,2,5>"}};
  for (const auto& [tile, bytes, vector, ways, swizzle] : cases) {
    const std::string cured = swizzle + " o " + tile;
    EXPECT_THAT(answer({tile, "--banks", bytes, "--swizzle", "--vector", vector}),
                AllOf(HasSubstr(" " + ways + "-way"), HasSubstr("conflict-free: " + cured)));
    EXPECT_THAT(answer({cured, "--banks", bytes, "--swizzle", "--vector", vector}),
                HasSubstr("no bank conflict"));
  }
}

TEST(LayoutCommand, JudgesAccessesOfTheUsersOwn) {
  const auto arguments = [](const std::string& tile, const std::string& access) {
    return std::vector<std::string>{tile, "--banks", "4", "--swizzle", "--access", access};
  };
  EXPECT_THAT(answer(arguments("(32,32):(33,1)", "32:1")), HasSubstr("no bank conflict"));
  EXPECT_THAT(answer(arguments("(32,32):(32,1)", "32:0")), HasSubstr("no bank conflict"));
  EXPECT_THAT(answer(arguments("2:32", "2:1")), HasSubstr("no swizzle removes them"));
  EXPECT_THAT(refusal(arguments("(8,8):(8,1)", "32:3")), HasSubstr("reaches index 66"));
  EXPECT_THAT(refusal(arguments("(8,8):(9,1)", "(8,4):(1,8)")), HasSubstr("thread 1's vector"));
  EXPECT_THAT(refusal(arguments("(8,8):(8,1)", "(8,8):(1,8)")), HasSubstr("32 bytes"));
}

TEST(MmaLayouts, MatchTheRecordedMaps) {
  const auto rows = read_table("mma-layouts.tsv");
  ASSERT_EQ(rows.size(), 52);
  for (const auto& [atom, name, expected] : rows) {
    const auto operands = layout::mma_operands(atom);
    const auto operand = std::ranges::find(operands, name, &layout::MmaOperand::name);
    ASSERT_NE(operand, operands.end()) << atom << ' ' << name;
    EXPECT_EQ(offsets(operand->layout), offsets(parse_layout(expected))) << atom << ' ' << name;
    EXPECT_EQ(mode_sizes(operand->layout), mode_sizes(parse_layout(expected))) << atom << ' ' << name;
  }
  EXPECT_THAT(refusal({"--mma", "SM80_16x8x7_F32F16F16F32_TN"}), HasSubstr("no MMA atom 'SM80_16x8x7"));
}

}  // namespace
}  // namespace kukri::test
