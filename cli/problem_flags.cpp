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

Pass parse_pass(const std::string& text) {
  if (text != "forward" && text != "input_grad" && text != "weight_grad")
    throw std::invalid_argument("write forward, input_grad or weight_grad.");
  return text == "forward" ? Pass::forward : text == "input_grad" ? Pass::input_grad : Pass::weight_grad;
}

Axes parse_axes(const std::string& text) {
  Axes axes;
  for (const int value : parse_integers(text)) axes.push_back(value);
  return axes;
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

void add_type_flags(CLI::App& command, Problem& problem) {
  const Group operands{command, "Operands"};
  operands.add("--dtype", "TYPE", "Of generated inputs (bf16); factors from files are rounded to it",
               problem.dtype, parse_dtype);
  operands.add("--out-dtype", "TYPE",
               "Of the result (A's; bf16 for FP8, int32 for int8; fp32 or int64 for a reduction)",
               problem.out_dtype, parse_dtype);
  operands.add("--precision", "NAME",
               "fma for no tensor cores, tf32 to let them round fp32 inputs, or fast for short FP8 sums",
               problem.config.precision, parse_precision);
}

void add_matrix_flags(CLI::App& command, Problem& problem) {
  const Group operands{command, "Matrices"};
  CLI::Option* a = operands.add_file(problem, Role::a, "A, as a .npy file");
  CLI::Option* b = operands.add_file(problem, Role::b, "B, as a .npy file");
  a->needs(b);
  b->needs(a);
  operands.add_order(problem, Role::result, "the result");
  operands.add_file(problem, Role::second_b, "A second B, for silu(A·B) · (A·B2)");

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

void add_convolution_flags(CLI::App& command, Problem& problem) {
  const Group group{command, "Convolution"};
  const auto add = [&](const std::string& flag, const std::string& value_name, const std::string& help,
                       const auto& read) {
    CLI::Option* option = group.add(flag, value_name, help, [&problem, read](const std::string& text) {
      read(problem.conv ? *problem.conv : problem.conv.emplace(), text);
    });
    for (const std::string other : {"--a", "--m", "--n", "--k", "--batch", "--swiglu", "--out-order"}) {
      if (CLI::Option* of_matrices = command.get_option_no_throw(other)) option->excludes(of_matrices);
    }
  };
  using Text = const std::string&;
  add("--pass", "NAME", "forward, input_grad or weight_grad (forward)",
      [](ConvProblem& conv, Text text) { conv.pass = parse_pass(text); });
  add("--x-shape", "NxCxHxW", "Of a generated input, or of the input gradient; 1 to 3 spatial axes",
      [](ConvProblem& conv, Text text) { conv.x_shape = parse_axes(text); });
  add("--w-shape", "KxCxRxS", "Of generated filters, or of the weight gradient; C counts one group",
      [](ConvProblem& conv, Text text) { conv.w_shape = parse_axes(text); });
  for (const std::string name : {"x", "w", "dy"})
    add("--" + name, "FILE", name + ", as a .npy file",
        [name](ConvProblem& conv, Text path) { conv.files[name] = path; });
  add("--stride", "INT[xINT]", "One number, or one for each spatial axis (1)",
      [](ConvProblem& conv, Text text) { conv.geometry.stride = parse_axes(text); });
  add("--padding", "INT[xINT]", "The same, or 'same' (0)", [](ConvProblem& conv, Text text) {
    conv.geometry.same = text == "same";
    if (!conv.geometry.same) conv.geometry.padding = parse_axes(text);
  });
  add("--dilation", "INT[xINT]", "The same (1)",
      [](ConvProblem& conv, Text text) { conv.geometry.dilation = parse_axes(text); });
  add("--groups", "INT", "Each filter sees only its group's channels (1)",
      [](ConvProblem& conv, Text text) { conv.geometry.groups = parse_count(text); });
  add("--channels", "first|last", "How generated arrays are stored (last)", [](ConvProblem& conv, Text text) {
    if (text != "first" && text != "last") throw std::invalid_argument("write first or last.");
    conv.channels_last = text == "last";
  });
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
  group.add_file(problem, Role::bias, "Adds a value for each column, or for each channel");
  command.add_option("--activation", problem.activation)
      ->check(CLI::IsMember(activation_names()))
      ->group(group.title);
  group.add_file(problem, Role::residual, "Adds an array of the result's shape");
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
                              const std::function<void(const Problem&)>& run, Takes takes) {
  const auto problem = std::make_shared<Problem>();
  if (takes == Takes::convolutions) problem->conv.emplace();
  CLI::App& command = *parent.add_subcommand(name, description);
  command
      .add_option("--device", problem->device,
                  "cuda, cuda:N, emulator or one such as emulator:sm80 (a GPU if there is one)")
      ->type_name("NAME");
  add_type_flags(command, *problem);
  if (takes != Takes::convolutions) add_matrix_flags(command, *problem);
  if (takes != Takes::products) add_convolution_flags(command, *problem);
  add_epilogue_flags(command, *problem);
  add_config_flags(command, problem->config);
  command.callback([problem, run] {
    if (const auto files = problem->conv ? problem->conv->factor_files() : std::nullopt)
      problem->files.insert({{Role::a, (*files)[0]}, {Role::b, (*files)[1]}});
    run(*problem);
  });
  return command;
}

}  // namespace kukri::cli
