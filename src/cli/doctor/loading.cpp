#include "cli/doctor/loading.h"

#include <glob.h>

#include <algorithm>
#include <filesystem>
#include <map>
#include <set>

#include "cli/doctor/binary.h"
#include "cli/doctor/trial.h"
#include "core/parsing.h"

namespace verbena::cli::doctor {
namespace {

// What the loader said.
struct Trace {
  Words loaded;
  Words missing;
  Words missing_versions;
  std::map<std::string, Words> undefined;  // By the file that wants them.
};

// What lies between the first `before` and the last `after`.
std::optional<std::string> between(std::string_view line, std::string_view before,
                                   std::string_view after) {
  const std::size_t start = line.find(before);
  const std::size_t end = line.rfind(after);
  if (start == std::string_view::npos || end == std::string_view::npos) return std::nullopt;
  if (end < start + before.size()) return std::nullopt;
  return std::string(line.substr(start + before.size(), end - start - before.size()));
}

Trace read_trace(std::string_view output) {
  Trace trace;
  for (const std::string_view line : split_list(output, "\n")) {
    if (auto symbol = between(line, "undefined symbol: ", "\t(")) {
      trace.undefined[between(line, "\t(", ")").value_or("")].push_back(*symbol);
    } else if (auto name = between(line, "", " => not found")) {
      trace.missing.push_back(*name);
    } else if (auto version = between(line, ": version `", "' not found")) {
      if (std::ranges::count(trace.missing_versions, *version) == 0) {
        trace.missing_versions.push_back(*version);
      }
    } else if (auto path = between(line, line.starts_with('/') ? "" : " => ", " (0x")) {
      trace.loaded.push_back(*path);
    }
  }
  return trace;
}

std::string fix_for_missing(std::string_view symbol) {
  const auto mentions = [&](std::string_view part) {
    return symbol.find(part) != std::string_view::npos;
  };
  if (mentions("IBVERBS_PRIVATE")) {
    return "link without it: it uses rdma-core's private interface, as vendor libraries do, and "
           "Verbena stands in only for libmlx5, libefa and libhns";
  }
  if (mentions("ibv_") || mentions("IBVERBS_") || mentions("rdma_") || mentions("RDMACM_") ||
      mentions("mlx5dv_") || mentions("efadv_") || mentions("hnsdv_")) {
    return "update Verbena, or build the program against rdma-core 65 or older";
  }
  return "install the release of its libraries that the program was built against";
}

void report_missing(const Trace& trace, Findings& findings) {
  for (const std::string& name : trace.missing) {
    findings.push_back({Verdict::kProblem, text("it needs {}, which is not found", quote(name)),
                        "install that library, or add its directory to LD_LIBRARY_PATH"});
  }
  if (!trace.missing.empty()) return;  // Their symbols are missing too, which is no news.
  for (const std::string& version : trace.missing_versions) {
    findings.push_back({Verdict::kProblem,
                        text("it needs the symbol version {}, which is missing", quote(version)),
                        fix_for_missing(version)});
  }
  for (const auto& [file, symbols] : trace.undefined) {
    const std::string more = symbols.size() > 1 ? text(" and {} more", symbols.size() - 1) : "";
    findings.push_back(
        {Verdict::kProblem,
         text("{} needs the missing symbol {}{}", quote(file), quote(symbols.front()), more),
         fix_for_missing(symbols.front())});
  }
}

// Preloaded symbols win over a library of any name, but not over a lookup in that library's handle.
Finding report_copy(const std::string& libraries, const std::string& path) {
  const bool is_whole = base_name(path).starts_with("libibverbs");
  return {Verdict::kWarning,
          text("{} {} of libibverbs; code that reaches it by dlsym, ctypes, RTLD_DEEPBIND or a "
               "hidden symbol sees no Verbena device",
               quote(path), is_whole ? "is a bundled copy" : "holds a copy"),
          is_whole ? text("replace it with a link to {}, or build the wheel with auditwheel repair "
                          "--exclude libibverbs.so.1",
                          quote(libraries + "/libibverbs.so.1"))
                   : "link that library to the shared libibverbs.so.1"};
}

std::string escape_for_glob(std::string_view literal) {
  std::string escaped;
  for (const char c : literal) escaped += c == '/' ? std::string(1, c) : std::string{'\\', c};
  return escaped;
}

}  // namespace

std::string real_path(const std::string& path) {
  std::error_code ignored;
  return std::filesystem::canonical(path, ignored);
}

std::string base_name(const std::string& path) { return path.substr(path.rfind('/') + 1); }

// Its warnings all begin so, and survive stripping. In two parts, or this program would match.
bool holds_stock_verbs(const std::string& path) {
  return Binary(path).contains(text("{}: Warning: ", "libibverbs"));
}

void check_loading(const std::string& libraries, const std::string& loader,
                   const std::string& program, Findings& findings) {
  const Trial trial =
      try_command({loader, program}, {"LD_TRACE_LOADED_OBJECTS", "LD_WARN", "LD_BIND_NOW"});
  Trace trace = read_trace(trial.output);
  const std::string ours = libraries + "/libibverbs.so.1";
  if (std::ranges::count(trace.loaded, real_path(ours), real_path) == 0) {
    findings.push_back(
        {Verdict::kProblem,
         text("the loader would not load {}: {}", quote(ours), quote(trial.complaint())),
         "check that the program is whole, and that LD_PRELOAD names no other libibverbs"});
    return;
  }

  bool is_named = false;
  Findings copies;
  trace.loaded.insert(trace.loaded.begin(), program);
  for (const std::string& path : trace.loaded) {
    if (real_path(path).starts_with(libraries + '/') && path != program) continue;
    const Binary file(path);
    is_named = is_named || file.contains("libibverbs") || file.contains("librdmacm");
    if (holds_stock_verbs(path)) {
      copies.push_back(report_copy(libraries, path));
    } else if (const auto fixed = file.path_containing("/libibverbs.so")) {
      copies.push_back({Verdict::kWarning,
                        text("{} names {}; opened by that path, it would have no Verbena device",
                             quote(path), quote(*fixed)),
                        "have the program open \"libibverbs.so.1\", with no directory"});
    }
  }
  findings.push_back(
      {Verdict::kOk,
       is_named ? text("it would load Verbena's libibverbs, {}", quote(ours))
                : text("it does not name libibverbs; a plug-in or a child that does would load "
                       "Verbena's, {}",
                       quote(ours))});
  findings.insert(findings.end(), copies.begin(), copies.end());
  report_missing(trace, findings);
}

void check_python_packages(const std::string& libraries, const std::string& python,
                           Findings& findings) {
  const Trial trial = try_command({python, "-c", "import sys; print('\\n'.join(sys.path))"});
  if (!trial.succeeded()) {
    findings.push_back({Verdict::kWarning,
                        text("it did not say where its packages are: {}", quote(trial.complaint())),
                        "look among them for files named libibverbs*"});
    return;
  }
  std::set<std::string> copies;
  for (const std::string_view directory : split_list(trial.output, "\n")) {
    // auditwheel uses PACKAGE.libs, and once used PACKAGE/.libs.
    const std::string pattern = escape_for_glob(directory) + "/{*,*/*,*/.libs}/libibverbs*";
    glob_t found{};
    glob(pattern.c_str(), GLOB_BRACE, nullptr, &found);  // NOLINT(concurrency-mt-unsafe)
    for (std::size_t index = 0; index < found.gl_pathc; ++index) {
      if (holds_stock_verbs(found.gl_pathv[index])) copies.insert(real_path(found.gl_pathv[index]));
    }
    globfree(&found);
  }
  for (const std::string& path : copies) findings.push_back(report_copy(libraries, path));
  if (copies.empty()) findings.push_back({Verdict::kOk, "none of its packages bundles libibverbs"});
}

}  // namespace verbena::cli::doctor
