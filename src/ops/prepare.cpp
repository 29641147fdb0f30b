// Compiling and loading kernels before they are needed.
#include <algorithm>

#include "base/parallel.hpp"
#include "jit/compile.hpp"
#include "kukri/planning.hpp"
#include "ops/outlook.hpp"
#include "plan/portfolio.hpp"
#include "plan/source.hpp"

namespace kukri {
namespace {

struct Job {
  jit::Source source;
  jit::Target target;

  bool operator==(const Job&) const = default;
};

void add_jobs(std::vector<Job>& jobs, const ops::Outlook& outlook, const plan::Problem& problem,
              const plan::Plan& plan) {
  for (jit::Source& source : plan::sources_of(problem, plan)) {
    Job job{std::move(source), outlook.target()};
    if (std::ranges::find(jobs, job) == jobs.end()) jobs.push_back(std::move(job));
  }
}

std::vector<std::string> run(const std::vector<Job>& jobs) {
  base::parallel_for(jobs.size(), [&](size_t i) { jit::compile(jobs[i].source, jobs[i].target); });
  std::vector<std::string> names(jobs.size());
  std::ranges::transform(jobs, names.begin(), [](const Job& job) { return job.source.name; });
  return names;
}

}  // namespace

std::vector<std::string> compile(const std::vector<Gemm>& calls) {
  std::vector<Job> jobs;
  for (const Gemm& call : calls) {
    const ops::Outlook outlook(call);
    add_jobs(jobs, outlook, outlook.problem,
             ops::plan_for(outlook.problem, outlook.spec, call.options.config));
  }
  return run(jobs);
}

std::vector<std::string> warm(const Gemm& call) {
  const ops::Outlook outlook(call);
  // Past the portfolio's reach, plans change only where another tile starts.
  std::vector<int64_t> rows;
  for (int64_t m = 1; m <= outlook.problem.m && !call.convolution;
       m += m < plan::portfolio_rows ? 1 : std::max<int64_t>(16, m / 1024))
    rows.push_back(m);
  rows.push_back(outlook.problem.m);
  std::vector<plan::Plan> plans(rows.size());
  base::parallel_for(rows.size(), [&](size_t i) {
    plans[i] = ops::plan_for(plan::with_rows(outlook.problem, rows[i]), outlook.spec, call.options.config);
  });
  std::vector<Job> jobs;
  for (size_t i = 0; i < rows.size(); ++i)
    add_jobs(jobs, outlook, plan::with_rows(outlook.problem, rows[i]), plans[i]);
  std::vector<std::string> names = run(jobs);
  if (outlook.device != nullptr) {
    for (const Job& job : jobs) outlook.device->load(job.source);
  }
  return names;
}

}  // namespace kukri
