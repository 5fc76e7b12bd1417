#include "providers/uverbs/sysfs.h"

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <charconv>

#include "core/descriptor.h"

namespace verbena::uverbs {

Result<std::string> read_line(const std::string& path) {
  const NoCancel no_cancel;
  const Result<Descriptor> file =
      Descriptor::adopt(open(path.c_str(), O_RDONLY | O_CLOEXEC), "open");
  std::array<char, 256> bytes{};
  const ssize_t size = file ? read(file->get(), bytes.data(), bytes.size()) : -1;
  if (size < 0) {
    const int code = file ? errno : file.error().code;
    return fail(code, "cannot read {}: {}", quote(path), errno_text(code));
  }
  const std::string_view content(bytes.data(), size);
  return std::string(content.substr(0, content.find('\n')));
}

std::optional<std::uint32_t> leading_number(std::string_view digits, int base) {
  std::uint32_t number = 0;
  const auto parsed = std::from_chars(digits.data(), digits.data() + digits.size(), number, base);
  return parsed.ec == std::errc{} ? std::optional(number) : std::nullopt;
}

Result<std::uint32_t> read_number(const std::string& path) {
  Result<std::string> line = read_line(path);
  if (!line) return pass_on(line);
  const auto number =
      line->starts_with("0x") ? leading_number(line->substr(2), 16) : leading_number(*line);
  if (!number) return fail(EIO, "{} holds {}, which is no number", quote(path), quote(*line));
  return *number;
}

Result<void> read_groups(const std::string& path, std::span<std::uint8_t> bytes) {
  Result<std::string> line = read_line(path);
  if (!line) return pass_on(line);
  bool good = line->size() == bytes.size() / 2 * 5 - 1;
  for (std::size_t index = 0; good && index < bytes.size(); ++index) {
    const char* digits = line->data() + index * 2 + index / 2;
    good = std::from_chars(digits, digits + 2, bytes[index], 16).ptr == digits + 2;
  }
  if (good) return {};
  return fail(EIO, "{} holds {}, which is not {} groups of hexadecimal digits", quote(path),
              quote(*line), bytes.size() / 2);
}

}  // namespace verbena::uverbs
