#include "problem_flags.hpp"

#include <charconv>
#include <limits>
#include <memory>
#include <stdexcept>

#include <fmt/format.h>

#include "reference.hpp"

namespace kukri::cli {
namespace {

/// Always decimal, where CLI11 would read 010 as eight.
template <class Integer>
Integer parse_integer(std::string_view text, Integer least = std::numeric_limits<Integer>::min()) {
  Integer value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error == std::errc::result_out_of_range) throw std::invalid_argument("it is too large.");
  if (error != std::errc() || end != text.data() + text.size())
    throw std::invalid_argument("write whole numbers in plain digits.");
  if (value < least) throw std::invalid_argument(fmt::format("it must be at least {}.", least));
  return value;
}

std::vector<int> parse_integers(const std::string& text) {
  std::vector<int> values;
  for (size_t start = 0; start <= text.size();) {
    const size_t end = std::min(text.find_first_of("xX,", start), text.size());
    values.push_back(parse_integer<int>(std::string_view(text).substr(start, end - start)));
    start = end + 1;
  }
  return values;
}

/// A Tile or a Cluster, whose k has a default.
template <class Extents>
Extents parse_extents(const std::string& text) {
  const std::vector<int> values = parse_integers(text);
  if (values.size() != 2 && values.size() != 3) throw std::invalid_argument("write it as MxN or MxNxK.");
  Extents extents{values[0], values[1]};
  if (values.size() == 3) extents.k = values[2];
  return extents;
}

Order parse_order(const std::string& text) {
  if (text != "row" && text != "column") throw std::invalid_argument("write row or column.");
  return text == "row" ? Order::row_major : Order::column_major;
}

int64_t parse_extent(const std::string& text) { return parse_integer<int64_t>(text, 0); }
int parse_count(const std::string& text) { return parse_integer<int>(text); }

/// One heading of a command's help.
struct Group {
  CLI::App& command;
  std::string title;

  /// A flag whose value goes through `read`. An error is given the flag's name and value.
  CLI::Option* add(const std::string& flag, const std::string& value_name, const std::string& help,
                   const std::function<void(const std::string&)>& read) const {
    const auto read_or_refuse = [=](const std::string& text) {
      try {
        read(text);
      } catch (const std::invalid_argument& error) {
        throw std::invalid_argument(fmt::format("{} = {}: {}", flag, text, error.what()));
      }
    };
    return command.add_option_function<std::string>(flag, read_or_refuse, help)
        ->option_text(value_name)
        ->group(title);
  }

  template <class Field, class Parse>
  CLI::Option* add(const std::string& flag, const std::string& value_name, const std::string& help,
                   Field& field, Parse parse) const {
    return add(flag, value_name, help, [&field, parse](const std::string& text) { field = parse(text); });
  }

  CLI::Option* add_file(Problem& problem, Role role, const std::string& help) const {
    const bool may_be_generated = role != Role::a && role != Role::b;
    CLI::Option* option = add(flag_of(role), may_be_generated ? "[FILE]" : "FILE", help,
                              [&problem, role](const std::string& path) { problem.files[role] = path; });
    return may_be_generated ? option->expected(0, 1) : option;
  }

  CLI::Option* add_order(Problem& problem, Role role, const std::string& name) const {
    return add(flag_of(role) + "-order", "row|column", "How " + name + " is stored (row)",
               [&problem, role](const std::string& text) { problem.orders[role] = parse_order(text); });
  }
};

void add_operand_flags(CLI::App& command, Problem& problem) {
  const Group operands{command, "Operands"};
  CLI::Option* a = operands.add_file(problem, Role::a, "A, as a .npy file");
  CLI::Option* b = operands.add_file(problem, Role::b, "B, as a .npy file");
  a->needs(b);
  b->needs(a);
  operands.add("--dtype", "TYPE", "Of generated inputs (bf16); A and B from files are rounded to it",
               problem.dtype, parse_dtype);
  operands.add("--out-dtype", "TYPE", "Of the result (A's; fp32 or int64 for a reduction)", problem.out_dtype,
               parse_dtype);
  operands.add("--precision", "NAME", "fma for no tensor cores, or tf32 to let them round fp32 inputs",
               problem.config.precision, parse_precision);
  operands.add_order(problem, Role::result, "the result");

  const Group generated{command, "Generated inputs"};
  for (CLI::Option* option :
       {generated.add("--m", "INT", "Rows of A", problem.m, parse_extent),
        generated.add("--n", "INT", "Columns of B", problem.n, parse_extent),
        generated.add("--k", "INT", "Columns of A, and rows of B", problem.k, parse_extent),
        generated.add("--batch", "INT", "How many products", problem.batch, parse_extent),
        generated.add_order(problem, Role::a, "A"), generated.add_order(problem, Role::b, "B"),
        generated.add_order(problem, Role::c, "C")}) {
    option->excludes(a);
  }
}

void add_epilogue_flags(CLI::App& command, Problem& problem) {
  const Group group{command, "Epilogue, in this order (an operand with no file is generated)"};
  command.add_option("--alpha", problem.alpha, "Scales A·B (1)")
      ->check(CLI::Number.description(""))
      ->group(group.title);
  group.add_file(problem, Role::c, "Adds beta·C");
  command.add_option("--beta", problem.beta, "Scales C (1 with --c)")
      ->check(CLI::Number.description(""))
      ->group(group.title);
  group.add_file(problem, Role::second_b, "A second B: silu(A·B) · (A·B2)");
  group.add_file(problem, Role::bias, "Adds a vector of N values to each row");
  command.add_option("--activation", problem.activation)
      ->check(CLI::IsMember(activation_names()))
      ->group(group.title);
  group.add_file(problem, Role::residual, "Adds a matrix");
  CLI::Option* reduce =
      command.add_option("--reduce", problem.reduction, "Gives this reduction, and no matrix")
          ->check(CLI::IsMember({"sum", "max", "min", "argmax", "argmin", "logsumexp"}))
          ->group(group.title);
  group.add("--axis", "INT[,INT]", "The axes to reduce, as in NumPy (all)", problem.axes, parse_integers)
      ->needs(reduce);
}

void add_config_flags(CLI::App& command, Config& config) {
  const Group group{command, "Configuration (the planner chooses what is left out)"};
  group.add("--tile", "MxN[xK]", "What a block computes at a time", config.tile, parse_extents<Tile>);
  group.add("--cluster", "MxN[xK]", "Blocks that share loads, and that split K", config.cluster,
            parse_extents<Cluster>);
  group.add("--stages", "INT", "Depth of the load pipeline", config.stages, parse_count);
  group.add("--consumers", "NAME", "cooperative, ping_pong or warp", config.consumers, parse_consumers);
  group.add("--schedule", "NAME", "data_parallel, split_k or stream_k", config.schedule, parse_schedule);
  group.add("--split-k", "INT", "Pieces of K", config.split_k, parse_count);
  group.add("--max-sms", "INT", "Leaves the other SMs free", config.max_sms, parse_count);
  group.add("--arch", "NAME", "The generation whose mainloop runs: sm70 to sm90", config.arch,
            std::identity());
  command
      .add_flag_function(
          "--repack,!--no-repack", [&config](int64_t votes) { config.repack = votes > 0; },
          "Whether operands that TMA cannot read are copied so that it can")
      ->group(group.title);
  command
      .add_flag("--batch-invariant", config.batch_invariant,
                "A row's bits depend neither on M nor on its position")
      ->group(group.title);
}

}  // namespace

CLI::App& add_problem_command(CLI::App& parent, const std::string& name, const std::string& description,
                              const std::function<void(const Problem&)>& run) {
  const auto problem = std::make_shared<Problem>();
  CLI::App& command = *parent.add_subcommand(name, description);
  command
      .add_option("--device", problem->device,
                  "cuda, cuda:N, emulator or one such as emulator:sm80 (a GPU if there is one)")
      ->type_name("NAME");
  add_operand_flags(command, *problem);
  add_epilogue_flags(command, *problem);
  add_config_flags(command, problem->config);
  command.callback([problem, run] { run(*problem); });
  return command;
}

}  // namespace kukri::cli
