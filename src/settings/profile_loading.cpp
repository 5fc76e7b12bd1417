#include "settings/profile_loading.h"

#include <unistd.h>

#include "settings/builtin_profiles.h"
#include "settings/devinfo.h"
#include "settings/text_file.h"

namespace verbena {
namespace {

bool file_exists(std::string_view path) { return access(std::string(path).c_str(), F_OK) == 0; }

// A path may itself hold colons, so the longest one that exists is meant.
std::string_view path_within(std::string_view value) {
  std::string_view path = value;
  for (int suffixes = 0; suffixes < 2 && !file_exists(path); ++suffixes) {
    path = path.substr(0, path.rfind(':'));
  }
  return file_exists(path) ? path : value;
}

}  // namespace

bool is_profile_path(std::string_view value) { return !builtin_profile(value); }

Result<Profile> load_profile(std::string_view value) {
  if (!is_profile_path(value)) return builtin_profile(value);
  const std::string path(path_within(value));
  const std::string_view last_part = value.substr(value.rfind('/') + 1);
  if (!file_exists(path) && last_part.find('.') == std::string_view::npos) {
    if (Result<Profile> misspelt = builtin_profile(last_part); !misspelt) {
      return fail(EINVAL, "there is no such file, and {}", misspelt.error().reason);
    }
  }
  Result<std::string> saved = read_text_file(path);
  if (!saved) return pass_on(saved);
  const std::string_view choice = value.substr(std::min(path.size() + 1, value.size()));
  Result<Profile> profile = profile_from_devinfo(*saved, path, choice);
  if (!profile) return profile;
  profile->name = quote(last_part);
  if (!profile->caveat.empty()) {
    profile->caveat = text("profile {} {}; what it lacks is as without a profile", profile->name,
                           profile->caveat);
  }
  return profile;
}

}  // namespace verbena
