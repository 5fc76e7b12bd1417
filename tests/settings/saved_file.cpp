#include "settings/saved_file.h"

#include <gtest/gtest.h>
#include <unistd.h>

#include <cstdlib>
#include <utility>

#include "settings/environment.h"
#include "settings/text_file.h"
#include "support/require.h"

namespace verbena::test {

std::string sample(const std::string& name) { return read_text_file(SAMPLES "/" + name).value(); }

SavedFile::SavedFile(std::string_view contents) : path_(testing::TempDir() + "saved file.XXXXXX") {
  const int file = require_system(mkstemp(path_.data()), "mkstemp");
  require_system(write(file, contents.data(), contents.size()), "write");
  close(file);
}

SavedFile::~SavedFile() { unlink(path_.c_str()); }

std::string replaced(std::string text, std::string_view from, std::string_view to) {
  std::size_t at = text.find(from);
  if (at == std::string::npos) abandon_test("nothing to replace: " + std::string(from));
  for (; at != std::string::npos; at = text.find(from, at + to.size())) {
    text.replace(at, from.size(), to);
  }
  return text;
}

std::vector<std::string> as_editors_save(const std::string& text) {
  const std::string windows = replaced(text, "\n", "\r\n");
  std::string little_endian = "\xff\xfe";
  std::string big_endian = "\xfe\xff";
  for (const char c : windows) {
    little_endian += {c, '\0'};
    big_endian += {'\0', c};
  }
  return {windows,
          "\xef\xbb\xbf" + windows,
          little_endian,
          big_endian,
          replaced(text, "\n", "\r"),
          replaced(text, "\n", "\r\r\n"),
          replaced(text, "\n", " \t\n"),
          replaced(text, "\n", "\n\n    "),
          text.substr(0, text.find_last_not_of('\n') + 1)};
}

Result<Config> settings_from(std::vector<std::string> assignments) {
  std::vector<char*> entries;
  entries.reserve(assignments.size() + 1);
  for (std::string& assignment : assignments) entries.push_back(assignment.data());
  entries.push_back(nullptr);
  char** const real = std::exchange(environ, entries.data());
  Result<Config> config = config_from_environment();
  environ = real;
  return config;
}

}  // namespace verbena::test
